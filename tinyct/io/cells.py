"""The typed cells of JSON, Parquet, workbooks and Python, as the text that a CSV file would hold."""

import datetime
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

LISTS = (list, tuple, np.ndarray)


def as_text(value: Any) -> str | None:
    """A missing value gives "". A list, an object or an image is no text, and gives None."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Number):
        return "" if value != value else str(value)  # NaN is a data frame's missing value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")  # a workbook gives every date a time
    if isinstance(value, bytes):  # as older programs write Parquet's strings
        try:
            return value.decode()
        except UnicodeError:
            return None
    return None


def listed(value: Any) -> Sequence[Any]:
    """The items of a cell that may hold one or a list."""
    return list(value) if isinstance(value, LISTS) else [value]
