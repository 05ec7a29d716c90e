"""Lines to rows of cells: delimiters, quotes and blank rows."""

import csv
import tempfile
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from tinyct.errors import TinyctError, warn
from tinyct.io.source import Source

MAX_CELL = 100_000_000  # characters; also bounds what a quote that never closes can swallow
MAX_COLUMNS = 10_000
_CSV_LIMIT = threading.RLock()  # csv.field_size_limit is process-wide


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: Any  # a list of strings; from JSON Lines, a list or a dict of any values
    text: str  # as it stands in the file


class BadQuotes(TinyctError):
    """A quote that never closes, or that closes before its cell ends."""


def split_plain(lines: Iterable[str], delimiter: str | None, first: int = 1) -> Iterator[Row]:
    """A row a line, in which a quote is a character like any other. With no delimiter, one cell a row."""
    for number, line in enumerate(lines, first):
        yield Row(number, line.rstrip("\n").split(delimiter) if delimiter else [line], line)


def split_quoted(source: Source, lines: Iterable[str], delimiter: str, first: int = 1) -> Iterator[Row]:
    """Rows as spreadsheets write them: a cell in quotes may hold delimiters, line ends and doubled quotes."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(take(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        number = first + reader.line_num
        with _CSV_LIMIT:
            limit = csv.field_size_limit(MAX_CELL)
            try:
                cells = next(reader, None)
            except csv.Error as error:
                advice = "mend the row, or pass --format txt or --format tsv if quotes are part of the text"
                raise BadQuotes(f"{source.where(number)}: badly quoted ({error}): {advice}") from None
            finally:
                csv.field_size_limit(limit)
        if cells is None:
            return
        text = "".join(taken)
        taken.clear()
        yield Row(number, cells, text)


def split_tabs(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """Spreadsheets quote their TSV; data sets do not, and hold stray quotes. The whole file decides."""
    width = 0
    for row in split_plain(lines, "\t"):
        if '"' in row.text:
            break
        width = len(row.cells) if row.text.strip() else width
        yield row
    else:
        return
    # The lines that it takes to decide wait on disk, since a pipe cannot be read twice.
    with tempfile.SpooledTemporaryFile(1 << 20, "w+", encoding="utf-8", newline="\n") as seen:

        def keep() -> Iterator[str]:
            for line in chain([row.text], lines):
                seen.write(line)
                yield line

        try:
            quoted = _is_quoted(split_quoted(source, keep(), "\t"), width)
            seen.seek(0)
        except OSError as error:
            raise source.error(f"cannot keep a temporary copy: {error.strerror or error}") from error
        rest = chain(seen, lines)
        yield from split_quoted(source, rest, "\t", row.line) if quoted else split_plain(rest, "\t", row.line)


def _is_quoted(rows: Iterator[Row], width: int) -> bool:
    """Could a spreadsheet have written every one of these rows?"""
    try:
        for row in rows:
            if any('"' + cell.replace('"', '""') + '"' not in row.text for cell in row.cells if '"' in cell):
                return False
            # Two stray quotes can pair up across a tab or a line end. Then the lines are whole rows already.
            widths = [line.count("\t") + 1 for line in row.text.rstrip("\n").split("\n") if line]
            whole = width or len(row.cells)
            if whole > 1 and widths != [len(row.cells)] and set(widths) == {whole}:
                return False
            width = len(row.cells) if row.text.strip() else width
    except BadQuotes:
        return False
    return True


def is_blank(row: Row) -> bool:
    """An empty line, or bare delimiters. A lone "" is how a table of one column writes an empty cell."""
    return not any(map(str.strip, row.cells)) and (len(row.cells) > 1 or '"' not in row.text)


def skip_blank(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    count = first = 0
    for row in rows:
        if is_blank(row):
            count, first = count + 1, first or row.line
        else:
            yield row
    if count:
        warn(f"{source.name}: skipped {count:,} blank line{'s' * (count > 1)}, the first at line {first}")
