"""Where a table starts, and whether with a header. A wrong guess loses or adds a row: doubt is an error."""

from collections.abc import Sequence
from statistics import median

from tinyct.errors import TinyctError
from tinyct.io.columns import number
from tinyct.io.names import KNOWN, key
from tinyct.io.notes import Notes
from tinyct.io.rows import Row
from tinyct.io.source import Source, excerpt

MAX_TITLE_ROWS = 10
SENTENCE_ENDS = tuple(".?!。？！")


def find_header(notes: Notes, rows: Sequence[Row]) -> tuple[int, bool]:
    """From a table's first rows: how many of them are a title, and whether the next is a header."""
    source = notes.source
    if source.header is False:
        return 0, False
    top, names = named_row(source, rows)
    if names:
        if not (source.header or names > 1 or _is_title(rows, top)):
            raise _doubt(source, rows[top])
        has_header = True
        # One known name beside a phrase may be a row of data.
        known = KNOWN | _asked(source)
        is_sure = names > 1 or all(_is_word(cell) or key(cell) in known for cell in rows[top].cells)
    else:
        top, has_header = _unnamed_header(source, rows)
        is_sure = False
    place = source.place(rows[top].line)
    if top:
        title = excerpt(rows[0].text.strip())
        notes.guess(f"the table starts at {place}; skipped the title above it, {title}", "--no-header")
    if has_header and not is_sure and not source.header:
        notes.guess(f"{place}: taken for a header", "--no-header", when="it is data")
    return top, has_header


def _unnamed_header(source: Source, rows: Sequence[Row]) -> tuple[int, bool]:
    """With no names to go by, a title is what fills only the first cell, and is set off from the table."""
    wider = (i for i, row in enumerate(rows[:MAX_TITLE_ROWS]) if any(map(str.strip, row.cells[1:])))
    top = next(wider, 0)
    first = rows[top]
    below = rows[top + 1 :]
    if _could_be_header(first, below):
        columns = (_column(below, i) for i in range(len(first.cells)))
        above_numbers = any(column and None not in map(number, column) for column in columns)
        if not (source.header or above_numbers):
            raise _doubt(source, first)
        return top, True
    is_set_off = top > 0 and _follows_blank(rows, top)
    is_narrower = len(rows[0].cells) < len(first.cells)
    if not (is_set_off or (source.header and is_narrower)):
        top = 0
    return top, bool(source.header)


def named_row(source: Source, rows: Sequence[Row]) -> tuple[int, int]:
    """Which of the first rows holds the most names that we know or --column gives, and how many."""
    counts = [_count_names(source, row, rows) for row in rows[:MAX_TITLE_ROWS]]
    most = max(counts, default=0)
    return counts.index(most) if most else 0, most


def is_name(cell: str) -> bool:
    """Short, and neither a number nor a sentence."""
    cell = cell.strip()
    is_short = len(cell) <= 40 and len(cell.split()) <= 4
    return is_short and number(cell) is None and not cell.endswith(SENTENCE_ENDS)


def _is_word(cell: str) -> bool:
    return is_name(cell) and len(cell.split()) <= 1


def _asked(source: Source) -> set[str]:
    return {key(flag) for flag in source.column if not flag.isdecimal()} - {""}


def _count_names(source: Source, row: Row, rows: Sequence[Row]) -> int:
    """A class may be called "question", so a lone name counts only in a row that is unlike the others."""
    asked = _asked(source)
    keys = [key(cell) for cell in row.cells]
    count = 4 if set("abcd") <= set(keys) else 0  # the columns of analogies
    for cell, name in zip(row.cells, keys):
        if name in asked or (name in KNOWN and not cell.rstrip().endswith(SENTENCE_ENDS)):
            count += 1
    if count != 1 or asked.intersection(keys):
        return count
    if _recurs(row, rows) or any(number(cell) is not None for cell in row.cells):
        return 0
    return 1 if keys[0] in KNOWN or all(map(is_name, row.cells)) else 0


def _could_be_header(row: Row, below: Sequence[Row]) -> bool:
    if not _filled(row) or not all(map(is_name, row.cells)) or _recurs(row, below):
        return False
    for i, cell in enumerate(row.cells):  # three or four words are a name only above much longer texts
        words = len(cell.split())
        column = _column(below, i)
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
    values = [row.cells[index][:200].strip() for row in rows if index < len(row.cells)]
    return [value for value in values if value]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _doubt(source: Source, row: Row) -> TinyctError:
    return source.error(
        f"is {excerpt(row.text.strip())} a header or data? Pass --header or --no-header", row.line
    )
