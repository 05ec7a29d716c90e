"""Split lines into rows of cells, after finding the delimiter and whether quotes enclose cells."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from tinyct.errors import TinyctError
from tinyct.io.tables.cells import MAX_CELL, MAX_COLUMNS, Row, look_ahead
from tinyct.io.tables.header import find_named_row, is_blank
from tinyct.io.tables.source import Source
from tinyct.io.tables.text import MAX_LINE

DELIMITERS = "\t;|,"  # the comma loses a tie, since sentences and decimals are full of commas
MAX_ROW_LINES = 1_000_000
CSV_LIMIT = threading.RLock()  # csv.field_size_limit is process-wide


def find_delimiter(source: Source, top: list[str], default: str) -> tuple[str, int]:
    """Return the delimiter, and the width of the header of known names that it shows, or 0 if there is none.

    With no such header, it is the delimiter that gives most of the top rows one width above 1.
    """
    if source.delimiter and not source.inherited:
        return source.delimiter, 0
    top = [line for line in top if len(line) < 100_000] or [line[:100_000] for line in top]
    header_scores = {}
    shares = {}  # by delimiter: the share of the rows that it splits evenly
    for delimiter in (source.delimiter or "") + DELIMITERS:
        rows: list[Row] = []
        with suppress(TinyctError):  # the delimiter is wrong, or `top` ends within a cell
            rows.extend(split_plain(top, "\t") if delimiter == "\t" else split_quoted(source, top, delimiter))
        rows = [row for row in rows if not is_blank(row)]
        header = find_named_row(source, rows)
        if header is not None and not re.search("[\t;|]", "".join(rows[header].cells)):
            width = len(rows[header].cells)
            rows_fit = all(len(row.cells) <= width for row in rows[header:])
            header_scores[delimiter] = width, rows_fit, delimiter == default
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        regular = widths.total() if delimiter == "\t" else max(widths.values(), default=0)
        shares[delimiter] = regular / max(len(rows), 1)
    if header_scores:
        best = max(header_scores, key=header_scores.__getitem__)
        return best, header_scores[best][0]
    best = max(shares, key=shares.__getitem__)
    if default == "\t" and best not in ("\t", source.delimiter):
        if shares[best] == 1 and len(top) > 1:
            raise source.error(f"every line holds {best!r}: pass --delimiter {best!r}, or --delimiter tab")
        return default, 0
    return (best if shares[best] > 0.5 else default), 0


def split_rows(source: Source, lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    """Yield rows, quoted as in CSV. Between tabs a quote may be text: spreadsheets quote, data sets don't."""
    quotes = source.quotes
    if quotes is None and (delimiter != "\t" or (source.format == "csv" and source.delimiter)):
        quotes = True
    if quotes is not None:
        yield from split_quoted(source, lines, delimiter) if quotes else split_plain(lines, delimiter)
        return
    above: list[str] = []  # the last line before the first quote
    for row in split_plain(lines, "\t"):
        if '"' in row.text:
            ahead, rest = look_ahead(chain([row.text], lines), len, limit=1_000_000)
            if _are_spreadsheet_quotes(source, above + ahead):
                yield from split_quoted(source, rest, "\t", row.line)
            else:
                yield from split_plain(rest, "\t", row.line)
            return
        above = [row.text] if row.text.strip() else above
        yield row


def _are_spreadsheet_quotes(source: Source, lines: list[str]) -> bool:
    rows: list[Row] = []
    try:
        rows.extend(split_quoted(source, lines, "\t"))
    except TinyctError:
        if sum(map(len, lines)) <= 1_000_000 or sum(row.text.count("\n") for row in rows) < len(lines) - 100:
            return False  # otherwise `lines` merely ends within a cell
    cells = [(cell, row.text) for row in rows for cell in row.cells]
    if any(in_quotes(cell) not in text for cell, text in cells if '"' in cell):
        return False
    # Two stray quotes can pair up across a tab or a line end. Then the lines are whole rows already.
    tab_counts = {line.count("\t") for line in lines if line.strip()}
    may_be_stray = len(tab_counts) == 1 and any("\t" in cell or "\n" in cell for cell, _ in cells)
    if may_be_stray and tab_counts == {0}:
        raise source.error("do its quotes join several lines into one text? Pass --quotes or --no-quotes")
    return not may_be_stray


def in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def split_plain(lines: Iterable[str], delimiter: str | None, first: int = 1) -> Iterator[Row]:
    """Yield a row for each line, in which a quote is text. With no delimiter, a row has one cell."""
    for number, line in enumerate(lines, first):
        yield Row(number, line.rstrip("\n").split(delimiter, MAX_COLUMNS) if delimiter else [line], line)


def split_quoted(source: Source, lines: Iterable[str], delimiter: str, number: int = 1) -> Iterator[Row]:
    """Yield rows as spreadsheets write them: a cell in quotes may hold delimiters, line ends and quotes."""
    row_lines: list[str] = []  # the lines of the row that is being read

    def within_limits() -> Iterator[str]:
        size = 0
        for line in lines:
            if len(line) > MAX_COLUMNS and _is_too_wide('"' + line if row_lines else line, delimiter):
                raise csv.Error(f"over {MAX_COLUMNS:,} columns")
            size = size + len(line) if row_lines else len(line)
            row_lines.append(line)
            if len(row_lines) > MAX_ROW_LINES or size > MAX_LINE:
                raise csv.Error(f"a row has over {MAX_ROW_LINES:,} lines or {MAX_LINE:,} characters")
            yield line

    reader = csv.reader(within_limits(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        with CSV_LIMIT:
            limit = csv.field_size_limit(MAX_CELL)
            try:
                cells = next(reader, None)
            except csv.Error as error:
                advice = "mend the row, or pass --no-quotes or --format txt if quotes are part of the text"
                raise source.error(f"badly quoted ({error}): {advice}", number) from None
            finally:
                csv.field_size_limit(limit)
        if cells is None:
            return
        yield Row(number, cells or [""], "".join(row_lines))
        number += len(row_lines)
        row_lines.clear()


def _is_too_wide(line: str, delimiter: str) -> bool:
    """Count a line's cells before splitting it, since millions of cells take far more memory than it."""
    outside_quotes = (match for match in re.finditer(f'"[^"]*"?|({re.escape(delimiter)})', line) if match[1])
    return next(islice(outside_quotes, MAX_COLUMNS, None), None) is not None
