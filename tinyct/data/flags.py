"""The flags for reading are given for a command's first file, and reach its further files too."""

import contextlib
import os
from typing import Any

from tinyct.errors import TinyctError, muted
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.source import Source, is_file


def first_flags(data: Any, further: list[Any], reading: dict[str, Any]) -> dict[str, Any]:
    """Give the flags for `data`. If it is a list or a folder, they may be meant for a further file alone."""
    is_plain_file = is_file(data) and not os.path.isdir(os.path.expanduser(data))
    return reading if is_plain_file or not any(map(is_file, further)) else reading | {"inherited": True}


def inherited_flags(data: Any, further: Any, reading: dict[str, Any]) -> dict[str, Any]:
    """Give the flags for `further`. Those that describe a format reach only a file of the same extension."""
    flags: dict[str, Any] = reading | {"inherited": True}
    first = Source(data, **flags)
    extension = Source(further).extension
    if is_file(data) and extension and first.extension not in ("", extension):
        flags |= {"format": None, "delimiter": None, "quotes": None}
        if extension not in ("csv", "tsv", "xlsx"):
            flags["header"] = None
    return flags | {"column": _column_names(first)}


def corpus_flags(data: Any, corpus: Any, reading: dict[str, Any]) -> dict[str, Any]:
    """A corpus has only documents, so it takes the second of two --column flags."""
    flags = inherited_flags(data, corpus, reading)
    return flags | {"column": flags["column"][1:2] or flags["column"]}


def _column_names(source: Source) -> tuple[str, ...]:
    """A number stands for a column of the first file. A further file may have that column elsewhere."""
    if any(map(str.isdecimal, source.column)) and source.path != "-" and is_file(source.path):
        with contextlib.suppress(TinyctError), muted(), open_table(source) as table:
            return tuple(table.find(flag).name or flag for flag in source.column)
    return tuple(source.column)
