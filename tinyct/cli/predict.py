"""The commands that use a model's heads, or its word vectors. Each docstring is its command's help."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from tinyct import tasks
from tinyct.cli.output import key_values, load, print_lines, printable, read_options, report, write_out
from tinyct.data.long_documents import read_documents
from tinyct.data.multiple_choice import read_choices
from tinyct.data.tagging import read_untagged
from tinyct.io.reader import Source, read_inputs
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import load_inputs
from tinyct.tasks.inference.classify import classifier_of, predictions
from tinyct.tasks.inference.generate import has_decoder
from tinyct.tasks.inference.question_answering import Prediction, evaluate_reasoner, is_reasoner
from tinyct.tasks.inference.tag import find_entities, is_tagger


def predict(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Print each row's label, answer or entities, with probabilities; with CogLTX, also the blocks read."""
    encoder = load(model, flags)
    if is_tagger(encoder):
        _print_entities(encoder, Source(file, **read_options(flags)), as_json)
        return
    results = predictions(encoder, _read_rows(encoder, file, read_options(flags)))
    if as_json:
        report(True, [_as_dict(prediction) for prediction in results])
        return
    for label, score, _, blocks in results:
        evidence = [f"  {block.score:.2f}  {block.start}-{block.end}  {block.text}" for block in blocks]
        print_lines([f"{label}  {score:.4f}", *evidence])


def _print_entities(encoder: Encoder, source: Source, as_json: bool) -> None:
    results = find_entities(encoder, read_untagged(source))
    if as_json:
        report(True, [[entity._asdict() for entity in entities] for entities in results])
        return
    for row, entities in enumerate(results):
        print_lines(f"{row}  {x.start}-{x.end}  {x.label}  {x.score:.4f}  {x.text}" for x in entities)


def _read_rows(encoder: Encoder, path: str, options: dict[str, Any]) -> Any:
    """Return a file's rows in the form that the model's head takes: images, texts, pairs or choices."""
    if encoder.kind == IMAGES:
        return load_inputs(encoder, path, **options)
    source = Source(path, **options)
    num_texts = 2 if "span" in encoder.heads else classifier_of(encoder).config_entries.get("tinyct_texts")
    if not num_texts:  # the checkpoint does not say, so the flags do
        num_texts = 2 if len(source.column) > 1 else 1
    if is_reasoner(encoder):
        return read_documents(source, num_texts)
    return read_choices(source, labelled=False) if num_texts > 2 else read_inputs(source, num_texts)


def _as_dict(prediction: Prediction) -> dict[str, Any]:
    result = prediction._asdict()
    if blocks := result.pop("blocks"):
        result["blocks"] = [block._asdict() for block in blocks]
    return result


def classify(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """A classifier's accuracy on labelled texts, pairs, choices or images (0 to 100)."""
    report(as_json, tasks.evaluate_classifier(load(model, flags), file, **read_options(flags)))


def tags(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """A tagger's F1, precision and recall of whole entities (0 to 100)."""
    report(as_json, tasks.evaluate_tags(load(model, flags), file, **read_options(flags)))


def answers(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """F1 and exact match of a model's answers, and its recall of supporting facts (0 to 100)."""
    report(as_json, evaluate_reasoner(load(model, flags), file, **read_options(flags)))


def fill_mask(model: str, text: str, top: int = 5, as_json: bool = False, **flags: Any) -> None:
    """Fill the masked tokens of a text, and list the likeliest tokens for each."""
    filled = tasks.fill_mask(load(model, flags), text, top)
    lines = [filled.text]
    for candidates in filled.candidates:
        lines += ["", *(f"{probability:.4f}  {token}" for token, probability in candidates)]
    report(as_json, filled._asdict(), lines)


def generate(model: str, prompt: str, as_json: bool = False, **flags: Any) -> None:
    """Continue a text, or with T5 answer it, and print the tokens as they come."""
    encoder = load(model, flags)
    options = read_options(flags)
    if as_json:
        report(True, {"prompt": prompt, "text": tasks.generate(encoder, prompt, **options)})
        return
    unprinted = [] if has_decoder(encoder) else [prompt]  # held back, in case an error comes first

    def show(piece: str) -> None:
        write_out(printable("".join([*unprinted, piece]), keep="\n\t"))
        unprinted.clear()

    tasks.generate(encoder, prompt, **options, callback=show)
    show("\n")


def prompt(model: str, file: str, word: Iterable[str] = (), as_json: bool = False, **flags: Any) -> None:
    """A language model's accuracy (0 to 100) on labelled texts, pairs or choices, from a prompt alone."""
    options = read_options(flags)
    options["words"] = key_values("--word", word)
    for key in options.keys() & {"template", "instruction"}:
        options[key] = options[key].replace("\\n", "\n")
    report(as_json, tasks.evaluate_prompting(load(model, flags), file, progress=True, **options))


def nearest(
    model: str, words: list[str], minus: Sequence[str] = (), top: int = 10, as_json: bool = False
) -> None:
    """Print the words nearest to a word, or to a sum such as king woman --minus man: cosine, word."""
    found = tasks.nearest_words(_vectors(model), words, top, minus=minus)
    result = [{"word": word, "score": score} for word, score in found]
    report(as_json, result, [f"{score:.4f}  {word}" for word, score in found])


def words(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Word vectors' Spearman on scored pairs of words, or accuracy on analogies (0 to 100)."""
    report(as_json, tasks.evaluate_words(_vectors(model), file, **flags))


def _vectors(model: str) -> Any:
    return model if os.path.isfile(os.path.expanduser(model)) else load(model, {})
