"""Any supported file as a table: its columns, known from the first rows, and a stream of all its rows."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

from tinyct.errors import TinyctError, warn
from tinyct.io.columns import Column
from tinyct.io.formats import find_delimiter, find_format
from tinyct.io.header import find_header
from tinyct.io.jsontext import parse_json
from tinyct.io.lines import SURROGATE, read_lines
from tinyct.io.rows import (
    MAX_COLUMNS,
    Row,
    skip_blank,
    split_plain,
    split_quoted,
    split_tabs,
)
from tinyct.io.source import Source, excerpt

T = TypeVar("T")


@dataclass
class Table:
    source: Source
    columns: list[Column]  # none when there are no rows
    rows: Iterator[Row]
    format: str = "csv"  # or, for what is not delimited, "txt" or "jsonl"

    def read(self, columns: Sequence[Column]) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and its text in these columns, without the white space around it."""
        for row in self.rows:
            yield row.line, [self._cell(row, column) for column in columns]

    def _cell(self, row: Row, column: Column) -> str:
        try:
            value = row.cells[column.name if isinstance(row.cells, dict) else column.index]
        except LookupError:
            raise self.source.error(f"there is no value for column {column}", row.line) from None
        if isinstance(value, (list, dict)):
            raise self.source.error(f"column {column} holds a list or an object, not a text", row.line)
        return _text(value).strip()


@contextmanager
def open_table(source: Source, min_columns: int = 1, keep_blank: bool = False) -> Iterator[Table]:
    """`keep_blank` is for the blank lines of a text file."""
    with closing(read_lines(source)) as stream:
        # Joining files leaves byte-order marks at the starts of later lines too.
        head, lines = _look_ahead((line.removeprefix("\ufeff") for line in stream), len)
        head = [line for line in head if len(line) < 100_000] or [line[:100_000] for line in head]
        format = source.format or find_format(source, head, min_columns)
        if format == "txt":
            yield _text_table(source, lines, keep_blank)
        elif format == "jsonl":
            yield replace(_json_table(source, lines), format=format)
        else:
            delimiter = source.delimiter or find_delimiter(source, head, format)
            if delimiter == "\t" and not (source.format == "csv" and source.delimiter):
                yield _delimited_table(source, split_tabs(source, lines))
            else:
                yield _delimited_table(source, split_quoted(source, lines, delimiter))


def _text_table(source: Source, lines: Iterator[str], keep_blank: bool) -> Table:
    rows = split_plain(lines, None) if keep_blank else skip_blank(source, split_plain(lines, None))
    if source.header:
        next(rows, None)
    return Table(source, [Column(0, "text", [])], rows, "txt")


def _delimited_table(source: Source, rows: Iterator[Row]) -> Table:
    sample, rows = _sample(source, skip_blank(source, rows))
    if not sample:
        return Table(source, [], rows)
    top, has_header = find_header(source, sample)
    first = sample[top]
    if top:
        title = excerpt(sample[0].text.strip())
        warn(f"{source.name}: the table starts at line {first.line}; skipped the title above it, {title}")
    for _ in range(top + has_header):
        next(rows)
    sample = list(_of_one_width(source, iter(sample[top + has_header :]), first))
    names = [name.strip() if has_header else None for name in first.cells]
    columns = [_column(i, name, [row.cells[i] for row in sample]) for i, name in enumerate(names)]
    return Table(source, columns, _of_one_width(source, rows, first))


def _of_one_width(source: Source, rows: Iterator[Row], first: Row) -> Iterator[Row]:
    """A row of another width has a stray delimiter or line end in it, unless it differs by empty cells."""
    width = len(first.cells)
    used = max((i + 1 for i, cell in enumerate(first.cells) if cell.strip()), default=width)
    for row in rows:
        if len(row.cells) != width:
            if len(row.cells) < used or any(map(str.strip, row.cells[used:])):
                raise source.error(
                    f"{len(row.cells)} cell{'s' * (len(row.cells) > 1)}, but line {first.line} has {width}. "
                    "Mend the row, pass --delimiter, or pass --format txt if each line is one text",
                    row.line,
                )
            row = row._replace(cells=row.cells[:used] + [""] * (width - used))
        yield row


def _json_table(source: Source, lines: Iterator[str]) -> Table:
    sample, rows = _sample(source, _json_rows(source, lines))
    if sample and isinstance(sample[0].cells, list):
        places = range(len(sample[0].cells))
        return Table(source, [_column(i, None, [row.cells[i] for row in sample]) for i in places], rows)
    names = dict.fromkeys(name for row in sample for name in row.cells)
    columns = [_column(i, name, [row.cells.get(name) for row in sample]) for i, name in enumerate(names)]
    return Table(source, columns, rows)


def _json_rows(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """A line is an object, a list of cells, or a text alone, and all are of one kind."""
    first_shape = None
    for row in skip_blank(source, split_plain(lines, None)):
        try:
            value = parse_json(row.text.rstrip(), source.where(row.line))
        except TinyctError as error:
            raise TinyctError(f"{error}; JSON Lines has one whole record a line") from None
        if not isinstance(value, (dict, list, str)):
            raise source.error("a record must be an object, a list or a text", row.line)
        shape = f"a list of {len(value)}" if isinstance(value, list) else "an object or a text"
        if shape != (first_shape := first_shape or shape):
            raise source.error(f"{shape}, but the first record is {first_shape}", row.line)
        if isinstance(value, list) and any(isinstance(cell, dict) for cell in value):
            raise source.error("a JSON array of records, but JSON Lines has one record a line", row.line)
        if ("\\ud" in row.text or "\\uD" in row.text) and SURROGATE.search(
            text := json.dumps(value, ensure_ascii=False)
        ):
            warn(f"{source.name}: half of a surrogate pair is not a character, so it is read as U+FFFD")
            value = json.loads(SURROGATE.sub("\ufffd", text))
        yield row._replace(cells={"text": value} if isinstance(value, str) else value)


def _column(index: int, name: str | None, values: list[Any]) -> Column:
    texts = (_text(value)[:200].strip() for value in values if not isinstance(value, (list, dict)))
    return Column(index, name, [text for text in texts if text])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _sample(source: Source, rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    sample, rows = _look_ahead(rows, lambda row: len(row.text))
    for row in sample:
        if len(row.cells) > MAX_COLUMNS:
            raise source.error(
                f"over {MAX_COLUMNS:,} columns; if a line is one text, pass --format txt", row.line
            )
    return sample, rows


def _look_ahead(items: Iterator[T], size: Callable[[T], int]) -> tuple[list[T], Iterator[T]]:
    """The first 100 items, or fewer if they are huge, and a stream that still starts with them."""
    head: list[T] = []
    total = 0
    for item in items:
        head.append(item)
        total += size(item)
        if len(head) == 100 or total > 1_000_000:
            break
    return head, chain(head, items)
