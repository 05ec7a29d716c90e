"""Texts, pairs and labels, from a file or from a list of rows."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError, warn
from tinyct.io.choices import listed_choices, read_choices
from tinyct.io.documents import LongExample, listed_documents, read_documents
from tinyct.io.layouts import LAYOUTS, Layout, check_labels, narrowest_first
from tinyct.io.reader import Source, read_examples


class Example(NamedTuple):
    """A row of the user's data."""

    texts: tuple[str, ...]
    label: Any = None  # a class's name, or a score


class RowDataset:
    def __init__(self, data: Any, layouts: Sequence[str], reading: dict[str, Any], contrasted: bool) -> None:
        """If the examples are `contrasted` with each other, they must not all be the same."""
        rows: list[Any]
        self.examples: list[Any]
        if layouts == ("document",):
            rows = self.examples = load_documents(data, **reading)
        else:
            rows = load_examples(data, layouts, **reading)
            layout = LAYOUTS.get(layouts[0])  # choices have none
            labelled = layout is None or layout.texts < len(layout.roles)
            self.examples = [Example(row[:-1], row[-1]) if labelled else Example(row) for row in rows]
        if not rows or (contrasted and all(row == rows[0] for row in rows)):
            raise TinyctError("training needs at least two different examples, to be each other's negatives")
        digest = hashlib.sha256()
        for row in rows:
            digest.update(json.dumps(row).encode())
        self.fingerprint = f"{len(rows)} examples ({digest.hexdigest()[:12]})"

    def inputs(self) -> Iterator[str]:
        return (text for example in self.examples for text in example.texts)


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
        name = Source(data).name
        examples = list(read_examples(Source(data, **reading), layouts))
    else:
        name = "the data"
        examples = _listed(_rows(data, reading), layouts)
    if all(layout.startswith("labelled") for layout in layouts):
        check_labels(name, (example[-1] for example in examples))
    return examples


def load_documents(data: Any, **reading: Any) -> list[LongExample]:
    """Long texts that all have a label, or all an answer."""
    if is_file(data):
        name = Source(data).name
        found = list(read_documents(Source(data, **reading)))
    else:
        name = "the data"
        found = list(listed_documents(_rows(data, reading)))
    if len({example.label is None for example in found}) != 1:
        raise TinyctError(f"{name}: there should be examples, all with a label or all with an answer")
    check_labels(name, (example.label or "" for example in found))
    return found


def load_scored_pairs(data: Any, **reading: Any) -> list[tuple[str, str, float]]:
    rows = load_examples(data, ("scored pair",), **reading)
    if len({score for _, _, score in rows}) < 2:
        where = f"{Source(data).name}: " if is_file(data) else ""
        raise TinyctError(f"{where}a correlation needs at least two pairs with different scores")
    return rows


def _listed(data: Any, layouts: Sequence[str]) -> list[tuple[Any, ...]]:
    rows = [(row,) if isinstance(row, str) else row for row in data]
    allowed = narrowest_first(layouts)
    examples = []
    for n, row in enumerate(rows):
        fitting = [layout for layout in allowed if _fits(row, layout)]
        if not fitting:
            need = ", or ".join(layout.need.replace("one column of", "a") for layout in allowed)
            like = ", like those before it" if len(allowed) < len(layouts) else ""
            raise TinyctError(f"example {n} should be {need}{like}, not {row!r:.60}")
        (layout,) = allowed = fitting[:1]
        texts = row[: layout.texts]
        rest = row[layout.texts :]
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
    texts = row[: layout.texts]
    rest = row[layout.texts :]
    # A missing value in a data frame is NaN, which differs from itself.
    values = all(isinstance(x, str | Number | np.bool_) and x == x for x in rest)
    return values and all(isinstance(text, str) for text in texts)


def given_flags(reading: Mapping[str, Any]) -> list[str]:
    return [flag for flag, value in reading.items() if value not in (None, ())]


def check_listed(data: Any, items: str) -> Iterable[Any]:
    """Iterating over a mapping or a data frame would give its column names."""
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping) or hasattr(data, "columns"):
        raise TinyctError(f"the data should be a path or a list of {items}, not {type(data).__name__}")
    return data


def _rows(data: Any, reading: Mapping[str, Any]) -> list[Any]:
    if flags := given_flags(reading):
        raise TinyctError(f"{flags[0]} says how to read a file, and the data is no file")
    rows = check_listed(data, "rows")
    whole = str, bytes, Mapping, tuple
    return [tuple(row) if isinstance(row, Iterable) and not isinstance(row, whole) else row for row in rows]
