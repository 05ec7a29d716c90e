"""Any supported file, or a Python list, as a Table. The format is that of --format or of the extension."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import islice

from tinyct.errors import warn
from tinyct.io.tables.cells import (
    LISTS,
    MAX_COLUMNS,
    Row,
    as_list,
    as_text,
    look_ahead,
)
from tinyct.io.tables.delimited import find_delimiter, split_plain, split_rows
from tinyct.io.tables.header import find_header, skip_blank, skip_repeated_headers
from tinyct.io.tables.names import key, roles_of
from tinyct.io.tables.parquet import parquet_rows
from tinyct.io.tables.qa_formats import records_of
from tinyct.io.tables.records import is_json_lines, json_document, json_lines, listed_rows
from tinyct.io.tables.source import FORMATS, Source, is_file, pluralize
from tinyct.io.tables.table import Column, Table
from tinyct.io.tables.text import read_lines
from tinyct.io.tables.xlsx import workbook_rows

RECORD_FORMATS = (None, "jsonl", "json", "parquet")  # a Python list has no format


@contextmanager
def open_rows(source: Source, min_columns: int = 1) -> Iterator[tuple[Source, Iterator[Row]]]:
    """Give the source with its format settled, and all its rows. What was skipped is told at the end."""
    with ExitStack() as stack:
        stated = source.format or source.extension
        if source.sheet is not None and stated != "xlsx" and not source.inherited:
            raise source.error("--sheet is for a workbook (.xlsx)")
        if not is_file(source.path):
            source = replace(source, format=None)
            rows = listed_rows(source, source.path)
        elif stated in ("parquet", "xlsx"):
            source = replace(source, format=stated)
            rows = stack.enter_context(
                closing({"parquet": parquet_rows, "xlsx": workbook_rows}[stated](source))
            )
        else:
            source, rows = _rows_of_lines(
                source, stack.enter_context(closing(read_lines(source))), min_columns
            )
        yield source, rows
    for kind, (count, line) in source.skipped.items():
        warn(f"{source.name}: skipped {pluralize(count, kind)}, the first at {source.place(line)}")


def _rows_of_lines(source: Source, lines: Iterator[str], min_columns: int) -> tuple[Source, Iterator[Row]]:
    top, lines = look_ahead(lines, len)
    stated = source.format or source.extension
    opening = "".join(line[:1000] for line in top)
    if stated in ("json", "jsonl") or (stated not in FORMATS and re.match(r'\s*(\[\s*)?\{\s*"', opening)):
        if is_json_lines(top, stated):
            source = replace(source, format="jsonl")
            return source, json_lines(source, lines)
        source = replace(source, format="json")
        return source, listed_rows(source, records_of(source, json_document(source, lines)))

    delimiter, header_width = find_delimiter(source, top, "\t" if stated == "tsv" else ",")
    as_table = replace(source, format="csv"), split_rows(source, lines, delimiter)
    if stated in ("csv", "tsv"):
        return as_table
    filled = [line.strip() for line in top if line.strip()]
    is_tabbed = bool(filled) and all("\t" in line for line in filled)
    flags = () if source.inherited else source.column
    is_asked_for = source.delimiter or max(min_columns, len(flags)) > 1 or (flags and is_tabbed)
    if source.format is None and (is_asked_for or header_width > 1 or (flags and header_width)):
        return as_table
    if source.format is None and is_tabbed:
        raise source.error("every line holds a tab: pass --format tsv for a table, or --format txt for texts")
    return replace(source, format="txt"), islice(split_plain(lines, None), 1 if source.header else 0, None)


@contextmanager
def open_table(source: Source, min_columns: int = 1, all_keys: bool = False) -> Iterator[Table]:
    """With `all_keys`, records are held in memory, so that a key is a column however late it first comes."""
    with open_rows(source, min_columns) as (source, rows):
        yield table_of(source, rows, all_keys)


def table_of(source: Source, rows: Iterator[Row], all_keys: bool = False) -> Table:
    if source.format == "txt":
        return with_columns(source, ["text"], [], skip_blank(source, rows))
    if source.format not in RECORD_FORMATS:
        return _grid_table(source, skip_blank(source, rows))
    top, rows = _top_rows(source, rows)
    seen = top
    if source.format in (None, "json") or (all_keys and source.format == "jsonl"):
        seen = list(rows)
        rows = iter(seen)
    if top and isinstance(top[0].cells, tuple):
        return with_columns(source, [None] * max(len(row.cells) for row in seen), top, rows)
    return with_columns(source, list(dict.fromkeys(name for row in seen for name in row.cells)), top, rows)


def _grid_table(source: Source, rows: Iterator[Row]) -> Table:
    top, rows = _top_rows(source, rows)
    if not top:
        return Table(source, [], rows)
    start, has_header = find_header(source, top)
    first = top[start]
    for row in islice(rows, start):
        source.skip("row{s} above the table", row.line)
    if has_header:
        rows = skip_repeated_headers(source, islice(rows, 1, None), first)
    width = len(first.cells)
    if source.format == "xlsx":  # its rows end at their last filled cell
        width = max(len(row.cells) for row in top[start:])
    else:
        rows = _of_one_width(source, rows, first, has_header)
    names = [name.strip() for name in first.cells] + [""] * (width - len(first.cells))
    return with_columns(source, names if has_header else [None] * width, *_top_rows(source, rows))


def _of_one_width(source: Source, rows: Iterator[Row], first: Row, has_header: bool) -> Iterator[Row]:
    """A row of another width has a stray delimiter or line end in it, unless it differs by empty cells."""
    width = max((i + 1 for i, cell in enumerate(first.cells) if cell.strip()), default=len(first.cells))
    numbers = [int(flag) for flag in source.column if flag.isdecimal() and len(flag) < 10]
    # A stray tab is rare, so if the flags number the columns, what follows the last of them is no matter.
    is_open_ended = bool(numbers) and "\t" in first.text and not has_header and max(numbers) <= width
    for row in rows:
        if is_open_ended:
            fits = len(row.cells) >= max(numbers)
        else:
            fits = len(row.cells) == len(first.cells)
            fits = fits or (len(row.cells) >= width and not any(map(str.strip, row.cells[width:])))
        if not fits:
            problem = f"{pluralize(len(row.cells), 'cell{s}')}, but line {first.line} has {len(first.cells)}"
            advice = "Mend the row, pass --delimiter, or pass --format txt if each line is one text"
            raise source.error(f"{problem}. {advice}", row.line)
        yield row


def _top_rows(source: Source, rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    def size(row: Row) -> int:
        cells = row.cells.values() if isinstance(row.cells, dict) else row.cells
        if len(cells) > MAX_COLUMNS:
            raise source.error(
                f"over {MAX_COLUMNS:,} columns; if a line is one text, pass --format txt", row.line
            )
        return len(row.text) or sum(
            len(item) for cell in cells for item in as_list(cell) if type(item) is str
        )

    return look_ahead(rows, size)


def with_columns(source: Source, names: Sequence[str | None], top: list[Row], rows: Iterator[Row]) -> Table:
    if len(names) > MAX_COLUMNS:
        raise source.error(f"over {MAX_COLUMNS:,} columns")
    table = Table(source, [], rows)
    for index, (name, role) in enumerate(zip(names, roles_of([name or "" for name in names]))):
        column = Column(index, name, "" if name is None else role, [])
        cells = [table.cell(row, column) for row in top]
        column.values = [start for cell in cells if (start := (as_text(cell) or "")[:200].strip())]
        column.holds_lists = any(isinstance(cell, LISTS) for cell in cells)
        if name is None and index == 2 and column.holds_lists:  # as in (anchor, [positives], [negatives])
            column.role = "negative"
        if role in ("positive", "negative") and column.holds_numbers:
            column.role = "grade"  # a flag or a probability
        table.columns.append(column)
    # A first column of rising whole numbers counts the rows. With no header, a few might be labels.
    first = next((column for column in table.columns if column.values), None)
    if first and not first.role and source.format is not None and all(map(str.isdecimal, first.values)):
        numbers = list(map(int, first.values))
        if numbers == sorted(set(numbers)) and len(numbers) >= (3 if first.name else 8):
            first.role = "id"
    # If the flags were given for another file, they apply only if this one has their columns.
    present = {column.key or str(column.index + 1) for column in table.columns}
    if table.columns and (not source.inherited or present.issuperset(map(key, source.column))):
        table.flagged = [table.find(flag) for flag in source.column]
    return table
