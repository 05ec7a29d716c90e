"""Where a table starts, and whether with a header. A wrong guess loses or adds a row: doubt is an error."""

from collections.abc import Sequence
from statistics import median

from tinyct.errors import TinyctError, warn
from tinyct.io.columns import KNOWN, key, number
from tinyct.io.rows import Row
from tinyct.io.source import Source, excerpt

MAX_TITLE_ROWS = 10


def find_header(source: Source, rows: Sequence[Row]) -> tuple[int, bool]:
    """From a table's first rows: how many of them are a title, and whether the next is a header."""
    if source.header is False:
        return 0, False
    top, names = named_row(source, rows)
    if names:
        if source.header or names > 1 or _is_title(rows, top):
            return top, True
        raise _doubt(source, rows[top])
    # With no names to go by, a title is what fills only the first cell, and is set off from the table.
    top = next((i for i, row in enumerate(rows[:MAX_TITLE_ROWS]) if any(map(str.strip, row.cells[1:]))), 0)
    first, below = rows[top], rows[top + 1 :]
    set_off = top > 0 and _follows_blank(rows, top)
    if not _could_be_header(first, below):
        narrower = len(rows[0].cells) < len(first.cells)
        return (top if set_off or (source.header and narrower) else 0), bool(source.header)
    if not source.header:
        columns = (_column(below, i) for i in range(len(first.cells)))
        if not any(column and None not in map(number, column) for column in columns):
            raise _doubt(source, first)
        warn(f"{source.where(first.line)}: taken for a header; if it is data, pass --no-header")
    return top, True  # it stands above a column of numbers, or the user has said so


def named_row(source: Source, rows: Sequence[Row]) -> tuple[int, int]:
    """Which of the first rows holds the most names that we know or --column gives, and how many."""
    asked = {key(flag) for flag in source.column if not flag.isdecimal()} - {""}
    counts = [_count_names(row, rows, asked) for row in rows[:MAX_TITLE_ROWS]]
    most = max(counts, default=0)
    return counts.index(most) if most else 0, most


def is_name(cell: str) -> bool:
    """Short, and neither a number nor a sentence."""
    cell = cell.strip()
    return (
        len(cell) <= 40
        and len(cell.split()) <= 4
        and number(cell) is None
        and not cell.endswith(tuple(".?!。？！"))
    )


def _count_names(row: Row, rows: Sequence[Row], asked: set[str]) -> int:
    """A class may be called "question", so a name counts only in a row that is unlike the others."""
    keys = [key(cell) for cell in row.cells]
    known = sum(name in KNOWN or name in asked for name in keys)
    known += 4 * ({*"abcd"} <= {*keys})  # the columns of analogies
    if known != 1 or asked.intersection(keys):
        return known
    if _recurs(row, rows) or any(number(cell) is not None for cell in row.cells):
        return 0
    return int(keys[0] in KNOWN or all(map(is_name, row.cells)))


def _could_be_header(row: Row, below: Sequence[Row]) -> bool:
    if not _filled(row) or not all(map(is_name, row.cells)) or _recurs(row, below):
        return False
    for i, cell in enumerate(row.cells):  # three or four words are a name only above much longer texts
        words, column = len(cell.split()), _column(below, i)
        if words > 2 and not (column and median(len(value.split()) for value in column) >= 2 * words):
            return False
    return True


def _is_title(rows: Sequence[Row], top: int) -> bool:
    return all(_filled(row) < _filled(rows[top]) for row in rows[:top]) or _follows_blank(rows, top)


def _follows_blank(rows: Sequence[Row], top: int) -> bool:
    above = rows[top - 1]
    return not _filled(above) or rows[top].line > above.line + above.text.count("\n")


def _recurs(row: Row, rows: Sequence[Row]) -> bool:
    others = [other for other in rows if other.cells != row.cells]  # joined files repeat their header
    return any(cell.strip() in _column(others, i) for i, cell in enumerate(row.cells))


def _column(rows: Sequence[Row], index: int) -> list[str]:
    return [value for row in rows if index < len(row.cells) and (value := row.cells[index][:200].strip())]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _doubt(source: Source, row: Row) -> TinyctError:
    return source.error(
        f"is {excerpt(row.text.strip())} a header or data? Pass --header or --no-header", row.line
    )
