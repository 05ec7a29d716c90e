"""Which format a file is in, and which delimiter it uses, from its name and its first lines."""

import os
from collections import Counter
from contextlib import suppress

from tinyct.errors import warn
from tinyct.io.header import is_name, named_row
from tinyct.io.rows import MAX_COLUMNS, BadQuotes, Row, is_blank, split_plain, split_quoted
from tinyct.io.source import FORMATS, Source

EXTENSIONS = {f".{name}": name for name in FORMATS} | {".tab": "tsv", ".ndjson": "jsonl", ".json": "jsonl"}
DELIMITERS = "\t;,|"  # a comma loses a tie with a semicolon: sentences and decimals are full of commas


def find_format(source: Source, head: list[str], min_columns: int) -> str:
    """The extension decides. A .txt file is a table only on request; a pipe, also when it has a header."""
    stated = EXTENSIONS.get(os.path.splitext(source.name.lower().removesuffix(".gz"))[1])
    if stated and stated != "txt":
        return stated
    lines = [line.strip(" \n") for line in head if line.strip()]
    if not stated and lines and lines[0].replace(" ", "").startswith('{"'):
        return "jsonl"
    rows = _try_split(source, head, _best_delimiter(source, head, "\t"))
    top, names = named_row(source, rows)
    header = rows[top].cells if names and all(map(is_name, rows[top].cells)) else []
    tabbed = bool(lines) and all("\t" in line for line in lines)
    requested = bool(source.column) or min_columns > 1
    if (
        source.delimiter
        or (requested and (header or tabbed or not stated))
        or (len(header) > 1 and not stated)
    ):
        return "tsv" if tabbed else "csv"
    if lines and (min_columns > 1 or len(source.column) > 1):
        raise source.error(
            f"this needs {max(min_columns, len(source.column))} columns, but a .txt file holds one text a "
            "line; if it is a table, pass --format csv or tsv"
        )
    if tabbed and not stated:
        raise source.error("every line holds a tab: pass --format tsv for a table, or --format txt for texts")
    if source.header is None and (len(header) > 1 or (header and not stated and not top)):
        warn(f"{source.where(rows[top].line)} is read as a text; if it is a header, pass --column")
    return "txt"


def find_delimiter(source: Source, head: list[str], format: str) -> str:
    """A .csv file may use any. A .tsv file uses tabs, unless its header shows otherwise."""
    delimiter = _best_delimiter(source, head, "," if format == "csv" else "\t")
    if format == "csv" or delimiter == "\t":
        return delimiter
    rows = _try_split(source, head, delimiter)
    if named_row(source, rows)[1]:
        return delimiter
    if (
        len(rows) > 1
        and len({len(row.cells) for row in rows}) == 1
        and not any("\t" in line for line in head)
    ):
        warn(
            f"{source.name} has no tabs, so it is read as one column; if not, pass --delimiter {delimiter!r}"
        )
    return "\t"


def _best_delimiter(source: Source, head: list[str], usual: str) -> str:
    """The one that shows the most known names in a header, and then the most rows of one width."""

    def merit(delimiter: str) -> tuple[int, float, bool]:
        rows = _try_split(source, head, delimiter)
        top, names = named_row(source, rows)
        widths = Counter(len(row.cells) for row in rows[top:])
        width = len(rows[top].cells) if names else max(widths, key=widths.__getitem__, default=0)
        share = widths[width] / max(1, widths.total())
        if width > 1 and (names or share > 0.5):
            return names, share, True
        if names and not any(other in rows[top].text for other in DELIMITERS):  # a header of one column
            return names, share, delimiter == usual
        return 0, 0, delimiter == usual

    return max(DELIMITERS, key=merit)


def _try_split(source: Source, head: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(BadQuotes):  # a wrong delimiter, or `head` ends within a cell
        rows.extend(split_plain(head, "\t") if delimiter == "\t" else split_quoted(source, head, delimiter))
    return [row for row in rows if not is_blank(row) and len(row.cells) <= MAX_COLUMNS]
