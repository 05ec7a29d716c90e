"""Data as a caller gives it: a path, or the rows themselves."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from tinyct.errors import TinyctError, warn
from tinyct.io.choices import listed_choices, read_choices
from tinyct.io.documents import LongExample, listed_documents, read_documents
from tinyct.io.layouts import Layout, check_labels, narrowest_first
from tinyct.io.pictures import Pictures, holds_pictures, pictures_of
from tinyct.io.reader import Source, read_examples, read_texts
from tinyct.models.encoder import Encoder
from tinyct.models.families import IMAGES


def is_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def load_examples(
    data: Any, layouts: Sequence[str] = ("text", "pair"), **reading: Any
) -> list[tuple[Any, ...]]:
    """Plain tuples, all in one of the named layouts (see io.layouts), or else choices."""
    if "choice" in layouts and is_file(data):
        return list(read_choices(Source(data, **reading)))
    if "choice" in layouts:
        return list(listed_choices(_rows(data, reading)))
    if is_file(data):
        name, examples = Source(data).name, list(read_examples(Source(data, **reading), layouts))
    else:
        name, examples = "the data", _listed(_rows(data, reading), layouts)
    if all(layout.startswith("labelled") for layout in layouts):
        check_labels(name, (example[-1] for example in examples))
    return examples


def load_documents(data: Any, **reading: Any) -> list[LongExample]:
    """Long texts that all have a label, or all an answer."""
    if is_file(data):
        name, found = Source(data).name, list(read_documents(Source(data, **reading)))
    else:
        name, found = "the data", list(listed_documents(_rows(data, reading)))
    if len({example.label is None for example in found}) != 1:
        raise TinyctError(f"{name}: there should be examples, all with a label or all with an answer")
    check_labels(name, (example.label or "" for example in found))
    return found


def load_pictures(data: Any, labelled: bool = False, **reading: Any) -> Pictures:
    if flags := [flag for flag, value in reading.items() if value not in (None, ())]:
        raise TinyctError(f"{flags[0]} says how to read a file of text, and the data is images")
    pictures = pictures_of(data)
    if labelled and (bare := [picture for picture in pictures if not picture.label]):
        how = "give each class a subfolder, or the .npz an array named labels"
        raise TinyctError(
            f"{len(bare):,} of {len(pictures):,} images have no label, such as {bare[0]}: {how}"
        )
    return pictures


def load_inputs(encoder: Encoder, path: str, **reading: Any) -> Iterable[str]:
    """What a model reads, one for each row of a file: texts or pictures."""
    check_reads(encoder, holds_pictures(path), path)
    return load_pictures(path, **reading) if encoder.kind == IMAGES else read_texts(Source(path, **reading))


def check_reads(encoder: Encoder, pictures: bool, name: str) -> None:
    if pictures and encoder.kind != IMAGES:
        raise TinyctError(f"this model reads text, and {name} is images or a folder")
    if not pictures and encoder.kind == IMAGES:
        raise TinyctError(f"this model reads images, and {name} is no picture, folder, .npz or .npy")


def load_scored_pairs(data: Any, **reading: Any) -> list[tuple[str, str, float]]:
    rows = load_examples(data, ("scored pair",), **reading)
    if len({score for _, _, score in rows}) < 2:
        where = f"{Source(data).name}: " if is_file(data) else ""
        raise TinyctError(f"{where}a correlation needs at least two pairs with different scores")
    return rows


def _listed(data: Any, layouts: Sequence[str]) -> list[tuple[Any, ...]]:
    rows = [(row,) if isinstance(row, str) else row for row in data]
    allowed, examples = narrowest_first(layouts), []
    for n, row in enumerate(rows):
        fitting = [layout for layout in allowed if _fits(row, layout)]
        if not fitting:
            need = ", or ".join(layout.need.replace("one column of", "a") for layout in allowed)
            like = ", like those before it" * (len(allowed) < len(layouts))
            raise TinyctError(f"example {n} should be {need}{like}, not {row!r:.60}")
        (layout,) = allowed = fitting[:1]
        texts, rest = row[: layout.texts], row[layout.texts :]
        if all(text.strip() for text in texts):
            try:
                examples.append(layout.parse([*texts, *(str(value).strip() for value in rest)]))
            except ValueError as error:
                raise TinyctError(f"example {n}: {error}") from None
    if len(examples) < len(rows):
        warn(f"skipped {len(rows) - len(examples):,} of {len(rows):,} examples with an empty text")
    return examples


def _fits(row: Any, layout: Layout) -> bool:
    if not isinstance(row, tuple) or len(row) != len(layout.roles):
        return False
    texts, rest = row[: layout.texts], row[layout.texts :]
    # A missing value in a data frame is NaN, which differs from itself.
    values = all(isinstance(x, str | Number | np.bool_) and x == x for x in rest)
    return values and all(isinstance(text, str) for text in texts)


def _rows(data: Any, reading: Mapping[str, Any]) -> list[Any]:
    if flags := [flag for flag, value in reading.items() if value not in (None, ())]:
        raise TinyctError(f"{flags[0]} says how to read a file, and the data is no file")
    # Iterating over a mapping or a data frame would give its column names.
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping) or hasattr(data, "columns"):
        raise TinyctError(f"the data should be a path or a list of rows, not {type(data).__name__}")
    whole = str, bytes, Mapping, tuple
    return [tuple(row) if isinstance(row, Iterable) and not isinstance(row, whole) else row for row in data]
