"""The commands for language models and word vectors. Each docstring is its command's help."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from tinyct import tasks
from tinyct.cli.output import key_values, load, printable, read_options, report, write_out
from tinyct.tasks.inference.generate import has_decoder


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
