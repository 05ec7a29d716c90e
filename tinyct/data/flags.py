"""Pass the read options of a command's first file on to its other files, such as --eval and --corpus."""

import contextlib
from typing import Any

from tinyct.errors import TinyctError, muted
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.source import Source, is_file, is_folder


def first_flags(data: Any, others: list[Any], read_options: dict[str, Any]) -> dict[str, Any]:
    """Return the options for `data`. If it is a list or a folder, they may be meant for another file."""
    is_plain_file = is_file(data) and not is_folder(data)
    if is_plain_file or not any(map(is_file, others)):
        return read_options
    return read_options | {"inherited": True}


def inherited_flags(data: Any, other: Any, read_options: dict[str, Any]) -> dict[str, Any]:
    """Return the options for `other`. Those about a format reach only a file of the same extension."""
    flags: dict[str, Any] = read_options | {"inherited": True}
    first = Source(data, **flags)
    extension = Source(other).extension
    if is_file(data) and extension and first.extension not in ("", extension):
        flags |= {"format": None, "delimiter": None, "quotes": None}
        if extension not in ("csv", "tsv", "xlsx"):
            flags["header"] = None
    return flags | {"column": _column_names(first)}


def corpus_flags(data: Any, corpus: Any, read_options: dict[str, Any]) -> dict[str, Any]:
    """Return the options for a corpus. It has only documents, so it takes the second of two --column."""
    flags = inherited_flags(data, corpus, read_options)
    return flags | {"column": flags["column"][1:2] or flags["column"]}


def _column_names(source: Source) -> tuple[str, ...]:
    """Return --column with names in place of numbers, since another file may have another column order."""
    if any(map(str.isdecimal, source.column)) and source.path != "-" and is_file(source.path):
        with contextlib.suppress(TinyctError), muted(), open_table(source) as table:
            return tuple(table.find(flag).name or flag for flag in source.column)
    return tuple(source.column)
