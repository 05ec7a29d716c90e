"""`tinyct show`: what an objective feeds the model, and what it asks it to predict, for one text.

The objective is set up as for training, and describes the item that it prepares.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinyct.autograd import no_grad
from tinyct.autograd.noise import fold
from tinyct.data.images import image_files
from tinyct.errors import TinyctError, check_count, muted, warn
from tinyct.io.tables.columns import SCHEMAS
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.layers import normal
from tinyct.objectives.base import Context
from tinyct.text.pretraining.tokenized_corpus import TokenCache
from tinyct.text.tokenizer.truncation import TruncatingTokenizer
from tinyct.training.options import class_of, configure
from tinyct.training.setup import check_kind

PLACEHOLDERS = "Its partner goes here.", "A third text goes here."
ELSEWHERE = "This comes from another document. It is about something else."
LENGTH = 128  # the most tokens that are shown


def show(
    name: str, texts: Sequence[str], model: str | None = None, seed: int = 0, set: Mapping[str, Any] = {}
) -> list[tuple[str, str]]:
    """Return the lines to print. With no `model`, learn a vocabulary from the texts (or image paths)."""
    objective: Any = configure(name, {**class_of(name).preview_settings, **set})[0]
    if not all(map(str.strip, texts)):
        raise TinyctError("there is nothing to show of an empty text")
    dataset = objective.load_data(data_around(objective, texts), None, {})
    if model:
        encoder = Encoder.load(model)
    else:  # a word must be met several times to get a token of its own
        encoder = objective.new_model(list(dataset.inputs()) * 5, "tiny", 8000, 512, 0)
    check_kind(objective, encoder)
    if objective.makes_student:
        objective.adapt_to(encoder)
        encoder = objective.model_to_train(encoder, dataset)
    lines = [("idea", class_of(name).__doc__.split("; ")[0])]  # type: ignore[union-attr]
    with TokenCache() as cache, no_grad():
        length = min(getattr(encoder, "max_seq_length", LENGTH), LENGTH)
        tokenize = None
        if isinstance(encoder, TextEncoder):
            tokenize = cache.enter_context(TruncatingTokenizer(encoder.tokenizer, length))
        examples, corpus = objective.make_examples(dataset, encoder, length, cache)
        with muted():  # it would warn of what so little data lacks
            objective.setup(Context(encoder, tokenize, normal(1), examples, corpus))
        objective.at_step(0, 1)
        for n, mode in enumerate(getattr(objective, "modes", [""])):
            objective.mode = mode
            key = fold(fold(check_count("seed", seed, 0) % 2**32, n), np.arange(1))
            (item,) = objective.prepare([examples[0]], key)
            if mode:
                lines.append(("task", mode))
            lines += objective.describe(item)
    return lines


def data_around(objective: Any, texts: Sequence[str]) -> list[Any]:
    """Return rows that the objective takes. The first holds the texts, and the second is something else."""
    layouts = objective.accepts()
    if "image" in layouts[0]:
        return _image_rows(texts[0])
    if "corpus" in layouts and len(texts) == 2 and "pair" in layouts:
        return [tuple(texts)]
    if "corpus" in layouts:
        return [*texts, "", ELSEWHERE] if getattr(objective, "parts", 1) > 1 else [*texts]
    if "tagged" in layouts:
        if len(texts) > 2:
            raise TinyctError(f"an example of this objective is a text and its tags, not {len(texts)} texts")
        words = texts[0].split()
        tags = texts[1] if len(texts) == 2 else ["its tag"] * len(words)
        return [(words, tags), (["Not", "this"], ["O", "B-ELSE"])]

    size = _texts_in_a_row(layouts, len(texts))
    first = [*texts, *PLACEHOLDERS[len(texts) - 1 : size - 1]]
    second = [ELSEWHERE, *PLACEHOLDERS[::-1] * size][:size]
    if layouts[0] in ("scored pair", "choice", "document"):
        return [(*first, 1), (*second, 0)]
    if "label" in layouts[0]:
        return [(*first, "its label"), (*second, "another label")]
    return [tuple(first), tuple(second)]


def _image_rows(path: str) -> list[Any]:
    picture: Any = np.full((32, 32, 3), 128, np.uint8)
    if os.path.exists(path):
        picture = image_files(path)[0]
    else:
        warn(f"{path[:40]!r} is no picture's path, so a grey square stands in")
    return [(picture, "its label"), (picture, "another label")]


def _texts_in_a_row(layouts: Sequence[str], given: int) -> int:
    """Return the number of texts in the first layout that has room for those given."""
    if layouts[0] == "choice":
        return max(given, 3)
    sizes = [1, 2] if layouts[0] == "document" else [SCHEMAS[layout].texts for layout in layouts]
    if given > max(sizes):
        raise TinyctError(f"an example of this objective has at most {max(sizes)} of the {given} texts given")
    return next(size for size in sizes if size >= given)
