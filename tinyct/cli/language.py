"""The commands for language models and word vectors. Each docstring is its command's help."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from tinyct.cli.output import LOADING, load, pairs, printable, reading, report, write_out
from tinyct.tasks.evaluation import prompting
from tinyct.tasks.evaluation.word_vectors import evaluate_words, nearest_words
from tinyct.tasks.inference import generate as generation


def generate(model: str, prompt: str, as_json: bool = False, **flags: Any) -> None:
    """Go on with a text, or with T5 answer it, and print the tokens as they come."""
    encoder = load(model, flags)
    settings = {key: flags[key] for key in flags.keys() - LOADING}
    if as_json:
        return report(True, {"prompt": prompt, "text": generation.generate(encoder, prompt, **settings)})
    waiting = [] if generation.has_decoder(encoder) else [prompt]  # until it is known that all is well

    def show(piece: str) -> None:
        write_out(printable("".join([*waiting, piece]), keep="\n\t"))
        waiting.clear()

    generation.generate(encoder, prompt, **settings, callback=show)
    show("\n")


def prompt(model: str, file: str, word: Iterable[str] = (), as_json: bool = False, **flags: Any) -> None:
    """A language model's accuracy (0 to 100) on labelled texts, pairs or choices, from a prompt alone."""
    texts = {key: flags[key].replace("\\n", "\n") for key in flags.keys() & {"template", "instruction"}}
    settings: Any = reading(flags) | texts | {"words": pairs("--word", word)}
    report(as_json, prompting.evaluate_prompting(load(model, flags), file, progress=True, **settings))


def nearest(
    model: str, words: list[str], minus: Sequence[str] = (), top: int = 10, as_json: bool = False
) -> None:
    """Print the words nearest to a word, or to a sum such as king woman --minus man: cosine, word."""
    found = nearest_words(_vectors(model), words, top, minus=minus)
    result = [{"word": word, "score": score} for word, score in found]
    report(as_json, result, [f"{score:.4f}  {word}" for word, score in found])


def words(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Word vectors' Spearman on scored pairs of words, or accuracy on analogies (0 to 100)."""
    report(as_json, evaluate_words(_vectors(model), file, **flags))


def _vectors(model: str) -> Any:
    return model if os.path.isfile(os.path.expanduser(model)) else load(model, {})
