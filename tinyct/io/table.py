"""A table: its columns, known from the first rows, and a stream of all its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tinyct.io.cells import as_text, listed
from tinyct.io.columns import GRADES, Column, make_columns
from tinyct.io.header import find_header
from tinyct.io.names import key
from tinyct.io.notes import Notes
from tinyct.io.rows import MAX_CELL, MAX_COLUMNS, Row, look_ahead, skip_blank
from tinyct.io.source import Source, counted


@dataclass
class Table:
    source: Source
    notes: Notes
    columns: list[Column]  # none when there are no rows
    rows: Iterator[Row]
    format: str = "csv"  # for any grid of text; or "txt"; or "jsonl", for any typed records

    def __iter__(self) -> Iterator[Row]:
        """The columns are chosen by now, so the guesses are told before the work begins."""
        self.notes.report_guesses()
        return self.rows

    @property
    def title(self) -> Column | None:
        """In BEIR's layout, known by its _id, a document is its title and its text."""
        named = {column.name: column for column in self.columns}
        return named.get("title") if "_id" in named and "text" in named else None

    def read(self, columns: Sequence[Column]) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and its text in these columns."""
        for row in self:
            yield row.line, [self.text(row, column) for column in columns]

    def text(self, row: Row, column: Column) -> str:
        """Without the white space around it. A record may leave out a score or a label, but not a text."""
        if isinstance(row.cells, dict) and column.name not in row.cells and column.meaning not in GRADES:
            raise self.source.error(f"there is no value for column {column}", row.line)
        text = self._text(row, column, self.cell(row, column))
        if column.title is None:
            return text
        return " ".join([*self.texts(row, column.title), text]).strip()

    def cell(self, row: Row, column: Column) -> Any:
        """As the file has it. None if a record leaves it out."""
        return row.cells.get(column.name) if isinstance(row.cells, dict) else row.cells[column.index]

    def texts(self, row: Row, column: Column) -> list[str]:
        """For a cell that may hold one text, a list of them, or none."""
        texts = [self._text(row, column, value) for value in listed(self.cell(row, column))]
        return [text for text in texts if text]

    def _text(self, row: Row, column: Column, value: Any) -> str:
        text = as_text(value)
        if text is None:
            raise self.source.error(f"column {column} holds a list or an object, not a text", row.line)
        if len(text) > MAX_CELL and self.format != "txt":
            raise self.source.error(f"a cell has over {MAX_CELL:,} characters", row.line)
        return text.strip()


def bare_table(notes: Notes, rows: Iterator[Row]) -> Table:
    """Rows of any width, blank ones included, with no columns worked out."""
    return Table(notes.source, notes, [], rows)


def text_table(notes: Notes, rows: Iterator[Row]) -> Table:
    if notes.source.header:
        next(rows, None)
    return Table(notes.source, notes, [Column(0, "text", [], "text")], rows, "txt")


def record_table(notes: Notes, rows: Iterator[Row], names: Sequence[str] = ()) -> Table:
    """From rows that are all dicts or all lists. Without `names`, the first rows' keys are the columns."""
    sample, rows = _sample(notes.source, rows)
    if sample and isinstance(sample[0].cells, list):
        samples = list(zip(*(row.cells for row in sample)))
        columns = make_columns([None] * len(samples), samples)
    else:
        names = names or list(dict.fromkeys(name for row in sample for name in row.cells))
        columns = make_columns(names, [[row.cells.get(name) for row in sample] for name in names])
    return Table(notes.source, notes, columns, rows, "jsonl")


def grid_table(notes: Notes, rows: Iterator[Row], tabbed: bool = False) -> Table:
    """From rows of text, which may open with a title and a header."""
    source = notes.source
    sample, rows = _sample(source, skip_blank(notes, rows))
    if not sample:
        return Table(source, notes, [], rows)
    top, has_header = find_header(notes, sample)
    first = sample[top]
    start = top + 1 if has_header else top
    for _ in range(start):
        next(rows)
    if has_header:
        rows = _skip_headers(notes, rows, first)

    # A stray tab is rare, so if the flags number the columns, what follows the last of them is no matter.
    numbers = [int(flag) for flag in source.column if flag.isdecimal() and len(flag) < 10]
    if source.format == "xlsx":
        width = max(len(row.cells) for row in sample[top:])
        rows = (row._replace(cells=_padded(row.cells, width)) for row in rows)
    elif tabbed and not has_header and numbers and max(numbers) <= len(first.cells):
        width = min(len(row.cells) for row in sample[top:] if len(row.cells) >= max(numbers))
        rows = _wide_enough(source, rows, max(numbers), width)
    else:
        width = len(first.cells)
        rows = _of_one_width(source, rows, first)

    sample, rows = _sample(source, rows)
    names = [name.strip() if has_header else None for name in _padded(first.cells, width)]
    columns = make_columns(names, [[row.cells[i] for row in sample] for i in range(width)])
    return Table(source, notes, columns, rows)


def _skip_headers(notes: Notes, rows: Iterator[Row], header: Row) -> Iterator[Row]:
    """Joining files repeats their header."""
    keys = [key(name) for name in header.cells if name.strip()]
    longest = 2 * len(header.text) + 10  # of a row that is worth a look
    for row in rows:
        if len(row.text) <= longest and key(row.cells[0]) in ("", *keys):
            found = [key(cell) for cell in row.cells if cell.strip()]
            if found == keys and (len(keys) > 1 or row.cells == header.cells):
                notes.skip("repeat{s} of the header", row.line)
                continue
            if found != keys and sorted(found) == sorted(keys):
                raise notes.source.error("the header again, but with its columns in another order", row.line)
        yield row


def _of_one_width(source: Source, rows: Iterator[Row], first: Row) -> Iterator[Row]:
    """A row of another width has a stray delimiter or line end in it, unless it differs by empty cells."""
    width = len(first.cells)
    used = max((i + 1 for i, cell in enumerate(first.cells) if cell.strip()), default=width)
    for row in rows:
        if len(row.cells) != width:
            if len(row.cells) < used or any(map(str.strip, row.cells[used:])):
                raise source.error(
                    f"{counted(len(row.cells), 'cell{s}')}, but line {first.line} has {width}. "
                    "Mend the row, pass --delimiter, or pass --format txt if each line is one text",
                    row.line,
                )
            row = row._replace(cells=_padded(row.cells, width))
        yield row


def _wide_enough(source: Source, rows: Iterator[Row], least: int, width: int) -> Iterator[Row]:
    for row in rows:
        if len(row.cells) < least:
            raise source.error(f"{counted(len(row.cells), 'cell{s}')}, so no column {least}", row.line)
        yield row._replace(cells=_padded(row.cells, width))


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _sample(source: Source, rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    sample, rows = look_ahead(rows, lambda row: len(row.text))
    for row in sample:
        if len(row.cells) > MAX_COLUMNS:
            advice = "if a line is one text, pass --format txt"
            raise source.error(f"over {MAX_COLUMNS:,} columns; {advice}", row.line)
    return sample, rows
