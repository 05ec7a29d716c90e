"""Read one cell as a text, a number or a label. What a cell means never depends on the other rows."""

import datetime
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from numbers import Number
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
LISTS = (list, tuple, np.ndarray)
BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
MAX_CELL = 100_000_000  # characters; this also bounds what a quote that never closes can swallow
MAX_COLUMNS = 10_000
TOP_ROWS = 100  # every choice about a file is made once, from so many of its first rows


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: Any  # a list of strings; or a list, a tuple or a dict of any values
    text: str  # as it stands in the file, if the file is text


class Unreadable(str):
    """A cell that has no value. Its text is the reason, for the error if the cell is ever used."""


def as_text(value: Any) -> str | None:
    """Return the text that a CSV file would hold. A missing value is "", and a list or an object is None."""
    if isinstance(value, str) or value is None:
        return value or ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Number):
        return "" if value != value else str(value)  # NaN is a data frame's missing value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | uuid.UUID):
        return str(value).removesuffix(" 00:00:00")  # a workbook gives every date a time
    if isinstance(value, Mapping) and isinstance(value.get("text"), str):  # a passage of DPR or Tevatron
        return f"{value.get('title') or ''} {value['text']}".strip()
    try:
        return value.decode() if isinstance(value, bytes) else None  # older programs' Parquet strings
    except UnicodeError:
        return None


def as_list(value: Any) -> Sequence[Any]:
    return list(value) if isinstance(value, LISTS) else [value]


def as_number(text: str) -> float | None:
    """Read a number with a decimal point or a decimal comma."""
    if len(text) > 50 or "_" in text:
        return None
    try:
        return float(unicodedata.normalize("NFKC", text).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None


def as_score(text: str) -> float | None:
    return BOOLEANS.get(text.lower(), as_number(text))


def as_label(text: str) -> str:
    """Return one spelling for labels that only a program tells apart: 1 and 1.0, true and TRUE."""
    text = unicodedata.normalize("NFKC", text)
    if text.lower() in ("true", "false"):
        return text.lower()
    value = as_number(text) if re.fullmatch(r"[+-]?\d+(\.\d+|,\d\d?)([eE][+-]?\d\d?)?", text) else None
    return str(int(value)) if value is not None and value.is_integer() else text


def look_ahead(items: Iterator[T], size: Callable[[T], int], limit: int = TOP_ROWS) -> tuple[list[T], Any]:
    """Return the first items, fewer if they are huge, and an iterator that still starts with them."""
    top: list[T] = []
    total = 0
    for item in items:
        top.append(item)
        total += size(item)
        if len(top) == limit or total > 1_000_000:
            break
    return top, chain(top, items)
