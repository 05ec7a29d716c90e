"""Lines to rows of cells: delimiters, quotes and blank rows."""

import csv
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from tinyct.errors import TinyctError
from tinyct.io.lines import MAX_LINE, numbered, split_lines
from tinyct.io.notes import Notes
from tinyct.io.source import Source

T = TypeVar("T")

MAX_CELL = 100_000_000  # characters; also bounds what a quote that never closes can swallow
MAX_ROW_LINES = 1_000_000  # the same bound, for short lines
MAX_COLUMNS = 10_000
_CSV_LIMIT = threading.RLock()  # csv.field_size_limit is process-wide


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: Any  # a list of strings; from JSON or Parquet, a list or a dict of any values
    text: str  # as it stands in the file, if it stands there as text


class BadQuotes(TinyctError):
    """A quote that never closes, or that closes before its cell ends."""


def split_plain(lines: Iterable[str], delimiter: str | None, first: int = 1) -> Iterator[Row]:
    """A row a line, in which a quote is a character like any other. With no delimiter, one cell a row."""
    for number, line in numbered(lines, first):
        cells = line.rstrip("\n").split(delimiter, MAX_COLUMNS) if delimiter else [line]
        yield Row(number, cells, line)


def split_quoted(source: Source, lines: Iterable[str], delimiter: str, number: int = 1) -> Iterator[Row]:
    """Rows as spreadsheets write them: a cell in quotes may hold delimiters, line ends and doubled quotes."""
    lines = iter(lines)
    for line in lines:
        if '"' in line:
            row = _quoted_row(source, chain([line], lines), delimiter, number)
        elif delimiter == " ":  # as after any delimiter, further spaces are skipped
            row = Row(number, [cell for cell in line.rstrip("\n").split(" ", MAX_COLUMNS) if cell], line)
        else:
            row = Row(number, line.rstrip("\n").split(delimiter, MAX_COLUMNS), line)
        yield row
        number += row.text.count("\n")


def _quoted_row(source: Source, lines: Iterator[str], delimiter: str, number: int) -> Row:
    """Takes as many lines as the row has."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        size = 0
        for line in lines:
            if _is_too_wide('"' + line if taken else line, delimiter):
                raise csv.Error(f"over {MAX_COLUMNS:,} columns")
            taken.append(line)
            size += len(line)
            if len(taken) > MAX_ROW_LINES or size > MAX_LINE:
                raise csv.Error(f"a row has over {MAX_ROW_LINES:,} lines or {MAX_LINE:,} characters")
            yield line

    with _CSV_LIMIT:
        limit = csv.field_size_limit(MAX_CELL)
        try:
            cells = next(csv.reader(take(), delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            advice = "mend the row, or pass --format txt or --format tsv if quotes are part of the text"
            raise BadQuotes(f"{source.where(number)}: badly quoted ({error}): {advice}") from None
        finally:
            csv.field_size_limit(limit)
    return Row(number, cells, "".join(taken))


def _is_too_wide(line: str, delimiter: str) -> bool:
    """Told before the cells are made, since millions of them take far more memory than their line."""
    if len(line) <= MAX_COLUMNS:
        return False
    found = re.finditer(f'"[^"]*"?|({re.escape(delimiter)})', line)
    outside_quotes = (match for match in found if match[1])
    return next(islice(outside_quotes, MAX_COLUMNS, None), None) is not None


def split_tabs(notes: Notes, lines: Iterator[str]) -> Iterator[Row]:
    """Spreadsheets quote their TSV; data sets do not, and hold stray quotes. The whole file decides."""
    source = notes.source
    width = 0
    for row in split_plain(lines, "\t"):
        if '"' in row.text:
            break
        if row.text.strip():
            width = len(row.cells)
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
            quoted = _is_quoted(notes, split_quoted(source, keep(), "\t", row.line), width)
            seen.seek(0)
        except OSError as error:
            raise source.error(f"cannot keep a temporary copy: {error.strerror or error}") from error
        rest = chain(split_lines(source, seen), lines)
        yield from split_quoted(source, rest, "\t", row.line) if quoted else split_plain(rest, "\t", row.line)


def _is_quoted(notes: Notes, rows: Iterator[Row], width: int) -> bool:
    """Could a spreadsheet have written every one of these rows? `width` is that of the row before them."""
    doubtful = None
    try:
        for row in rows:
            if not row.text.strip():
                continue
            if any(_in_quotes(cell) not in row.text for cell in row.cells if '"' in cell):
                return False
            # Two stray quotes can pair up across a tab or a line end. Then the lines are whole rows already.
            whole = width or len(row.cells)
            widths = [line.count("\t") + 1 for line in row.text.split("\n") if line]
            if whole > 1 and widths != [len(row.cells)] and set(widths) == {whole}:
                return False
            if doubtful is None and len(widths) > 1 and min(widths) >= min(whole, len(row.cells)):
                doubtful = row.line
            width = len(row.cells)
    except BadQuotes:
        return False
    if doubtful is not None:
        notes.guess(f"line {doubtful}: quotes join several lines into one row", "--format txt")
    return True


def _in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def split_word_lines(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """No quotes join lines. They belong to the words, unless all are as a spreadsheet writes them."""
    rows = list(split_plain(lines, delimiter))
    if all(cell == _in_quotes(_out_of_quotes(cell)) for row in rows for cell in row.cells if '"' in cell):
        return (row._replace(cells=[*map(_out_of_quotes, row.cells)]) for row in rows)
    return iter(rows)


def _out_of_quotes(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if '"' in cell else cell


def is_blank(row: Row) -> bool:
    """An empty line, or bare delimiters. A lone "" is how a table of one column writes an empty cell."""
    if any(map(str.strip, row.cells)):
        return False
    return len(row.cells) > 1 or '"' not in row.text


def skip_blank(notes: Notes, rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        if is_blank(row):
            notes.skip("blank line{s}", row.line, max(1, row.text.count("\n")))
        else:
            yield row


def look_ahead(items: Iterator[T], size: Callable[[T], int]) -> tuple[list[T], Iterator[T]]:
    """The first 100 items, or fewer if they are huge, and a stream that still starts with them."""
    head: list[T] = []
    total = 0
    for item in items:
        head.append(item)
        total += size(item)
        if len(head) == 100 or total > 1_000_000:
            break
    return head, chain(head, items)
