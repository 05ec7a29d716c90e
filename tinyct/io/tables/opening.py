"""Open any supported file, or a Python list, as a Table. --format or the extension gives the format."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice

from tinyct.errors import warn
from tinyct.io.tables.cells import LISTS, MAX_COLUMNS, Row, as_list, as_text, look_ahead
from tinyct.io.tables.delimited import find_delimiter, split_plain, split_rows
from tinyct.io.tables.header import find_header, skip_blank, skip_repeated_headers
from tinyct.io.tables.names import key, roles_of
from tinyct.io.tables.parquet_xlsx import parquet_rows, workbook_rows
from tinyct.io.tables.qa_formats import records_of
from tinyct.io.tables.records import is_json_lines, json_document, json_lines, rows_of_list
from tinyct.io.tables.source import FORMATS, Source, is_file, pluralize
from tinyct.io.tables.table import Column, Table
from tinyct.io.tables.text import read_lines

RECORD_FORMATS = (None, "jsonl", "json", "parquet")  # a Python list has no format
BINARY_READERS = {"parquet": parquet_rows, "xlsx": workbook_rows}


@contextmanager
def open_rows(source: Source, min_columns: int = 1) -> Iterator[tuple[Source, Iterator[Row]]]:
    """Yield the source with its format settled, and its rows. At the end, warn of what was skipped."""
    declared = source.format or source.extension
    if source.sheet is not None and declared != "xlsx" and not source.inherited:
        raise source.error("--sheet is for a workbook (.xlsx)")
    if not is_file(source.path):
        source = replace(source, format=None)
        yield source, rows_of_list(source, source.path)
    elif declared in BINARY_READERS:
        source = replace(source, format=declared)
        with closing(BINARY_READERS[declared](source)) as binary_rows:
            yield source, binary_rows
    else:
        with closing(read_lines(source)) as lines:
            source, rows = _rows_of_lines(source, lines, min_columns)
            yield source, rows
    for kind, (count, line) in source.skipped.items():
        warn(f"{source.name}: skipped {pluralize(count, kind)}, the first at {source.position(line)}")


def _rows_of_lines(source: Source, lines: Iterator[str], min_columns: int) -> tuple[Source, Iterator[Row]]:
    """Settle whether a text file is JSON, a table or a text a line. Return the source and its rows."""
    declared = source.format or source.extension
    top, lines = look_ahead(lines, len)
    starts_as_json = re.match(r'\s*(\[\s*)?\{\s*"', "".join(line[:1000] for line in top))
    if declared in ("json", "jsonl") or (declared not in FORMATS and starts_as_json):
        if is_json_lines(top, declared):
            source = replace(source, format="jsonl")
            return source, json_lines(source, lines)
        source = replace(source, format="json")
        return source, rows_of_list(source, records_of(source, json_document(source, lines)))

    delimiter, header_width = find_delimiter(source, top, "\t" if declared == "tsv" else ",")
    nonblank = [line.strip() for line in top if line.strip()]
    is_tabbed = bool(nonblank) and all("\t" in line for line in nonblank)
    flags = () if source.inherited else source.column
    needs_columns = source.delimiter or max(min_columns, len(flags)) > 1
    has_columns = header_width > 1 or (flags and (header_width or is_tabbed))
    if declared in ("csv", "tsv") or (source.format is None and (needs_columns or has_columns)):
        return replace(source, format="csv"), split_rows(source, lines, delimiter)
    if source.format is None and is_tabbed:
        raise source.error("every line holds a tab: pass --format tsv for a table, or --format txt for texts")
    return replace(source, format="txt"), islice(split_plain(lines, None), 1 if source.header else 0, None)


@contextmanager
def open_table(source: Source, min_columns: int = 1, all_keys: bool = False) -> Iterator[Table]:
    """Yield the data as a Table. `all_keys` holds records in memory, so that a late key is a column too."""
    with open_rows(source, min_columns) as (source, rows):
        yield table_of(source, rows, all_keys)


def table_of(source: Source, rows: Iterator[Row], all_keys: bool = False) -> Table:
    if source.format == "txt":
        return build_table(source, ["text"], [], skip_blank(source, rows))
    if source.format not in RECORD_FORMATS:
        return _grid_table(source, skip_blank(source, rows))
    top, rows = _top_rows(source, rows)
    seen = top
    if source.format in (None, "json") or (all_keys and source.format == "jsonl"):
        seen = list(rows)
        rows = iter(seen)
    if top and isinstance(top[0].cells, tuple):
        return build_table(source, [None] * max(len(row.cells) for row in seen), top, rows)
    return build_table(source, list(dict.fromkeys(name for row in seen for name in row.cells)), top, rows)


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
        rows = _check_widths(source, rows, first, has_header)
    names = [name.strip() for name in first.cells] + [""] * (width - len(first.cells))
    return build_table(source, names if has_header else [None] * width, *_top_rows(source, rows))


def _check_widths(source: Source, rows: Iterator[Row], first: Row, has_header: bool) -> Iterator[Row]:
    """Yield the rows, and refuse one whose width differs from the first's by more than empty cells."""
    width = max((i + 1 for i, cell in enumerate(first.cells) if cell.strip()), default=len(first.cells))
    numbers = [int(flag) for flag in source.column if flag.isdecimal() and len(flag) < 10]
    # A stray tab is rare, so if the flags number the columns, the cells after the last of them are ignored.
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
        items = (item for cell in cells for item in as_list(cell))
        return len(row.text) or sum(len(item) for item in items if type(item) is str)

    return look_ahead(rows, size)


def build_table(source: Source, names: Sequence[str | None], top: list[Row], rows: Iterator[Row]) -> Table:
    """Return a Table whose columns have their roles, from `names`, and sample values, from `top`."""
    if len(names) > MAX_COLUMNS:
        raise source.error(f"over {MAX_COLUMNS:,} columns")
    table = Table(source, [], rows)
    for index, (name, role) in enumerate(zip(names, roles_of([name or "" for name in names]))):
        column = Column(index, name, "" if name is None else role, [])
        cells = [table.cell(row, column) for row in top]
        starts = [(as_text(cell) or "")[:200].strip() for cell in cells]
        column.values = [start for start in starts if start]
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
        table.selected = [table.find(flag) for flag in source.column]
    return table
