"""Data as a caller gives it: a path, or the rows themselves."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tinyct.errors import TinyctError, warn
from tinyct.io.reader import Source, read_examples, read_scored_pairs
from tinyct.objectives.base import Example


def is_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def load_examples(data: Any, **reading: Any) -> list[Example]:
    """Each is (text,) or (text, its positive)."""
    if is_file(data):
        return list(read_examples(Source(data, **reading)))
    if flags := [name for name, value in reading.items() if value not in (None, ())]:
        raise TinyctError(f"{flags[0]} says how to read a file, and the data is no file")
    rows = [(row,) if isinstance(row, str) else row for row in _rows(data)]
    for n, row in enumerate(rows):
        if not isinstance(row, tuple) or len(row) not in (1, 2) or not all(isinstance(x, str) for x in row):
            raise TinyctError(f"example {n} should be a text or a pair of texts, not {row!r:.60}")
    examples = [row for row in rows if all(text.strip() for text in row)]
    if len(examples) < len(rows):
        warn(f"skipped {len(rows) - len(examples):,} of {len(rows):,} examples with an empty text")
    return examples


def load_scored_pairs(data: Any, **reading: Any) -> list[tuple[str, str, float]]:
    rows = list(read_scored_pairs(Source(data, **reading))) if is_file(data) else _rows(data)
    for n, row in enumerate(rows):
        match row:
            case (str(), str(), score) if hasattr(score, "__float__") and abs(float(score)) < float("inf"):
                continue
        raise TinyctError(f"row {n} should be two texts and a finite score, not {row!r:.60}")
    if len({score for _, _, score in rows}) < 2:
        where = f"{Source(data).name}: " if is_file(data) else ""
        raise TinyctError(f"{where}a correlation needs at least two pairs with different scores")
    return rows


def _rows(data: Any) -> list[Any]:
    # Iterating over a mapping or a data frame would give its column names.
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping) or hasattr(data, "columns"):
        raise TinyctError(f"the data should be a path or a list of rows, not {type(data).__name__}")
    return [
        tuple(row) if isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping) else row
        for row in data
    ]
