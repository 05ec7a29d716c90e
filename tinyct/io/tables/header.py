"""Find where a table starts, and whether with a header. A wrong choice loses a row, so doubt is an error."""

from collections.abc import Iterable, Iterator, Sequence

from tinyct.io.tables.cells import Row, as_number
from tinyct.io.tables.names import HEADER_NAMES, key
from tinyct.io.tables.source import Source, excerpt

MAX_TITLE_ROWS = 10
SENTENCE_ENDS = tuple(".?!。？！")


def find_header(source: Source, rows: Sequence[Row]) -> tuple[int, bool]:
    """Return how many of a table's first rows are a title, and whether the next row is a header."""
    named = find_named_row(source, rows)
    if source.header is False and not (source.inherited and named is not None):
        return 0, False
    if named is not None:
        is_selected = _has_selected_name(source, rows[named])
        if is_selected or _is_below_title(rows, named) or _is_above_numbers(rows, named):
            return named, True
    # No known name settles it. The table starts at the first row of several cells, if that is set apart.
    top = next((n for n, row in enumerate(rows[:MAX_TITLE_ROWS]) if len(_nonempty_cells(row)) > 1), 0)
    is_wider = bool(source.header) and len(rows[top].cells) > len(rows[0].cells)
    if not (_are_names(rows[top]) or _follows_blank(rows, top) or is_wider):
        top = 0
    first, *below = rows[top:]
    cells = _nonempty_cells(first)
    is_numbered = len(cells) > 1 and cells == [str(n) for n in range(len(cells))]  # pandas' default names
    if source.header or is_numbered:
        return top, True
    if named is not None:
        problem = f"is {excerpt(rows[named].text.strip())} a header, or data like the rows above it?"
        raise source.error(f"{problem} Pass its names with --column, or --no-header", rows[named].line)
    if not _recurs(first, below):
        if _are_names(first) and _is_above_numbers(rows, top):
            return top, True
        if _are_names(first) or _count_known_names(source, first):
            problem = f"is {excerpt(first.text.strip())} a header or data?"
            raise source.error(f"{problem} Pass --header or --no-header", first.line)
    return (top if _follows_blank(rows, top) else 0), False


def find_named_row(source: Source, rows: Sequence[Row]) -> int | None:
    """Return the index of the top row with the most names that are known or given to --column, if any."""
    counts = []
    for row in rows[:MAX_TITLE_ROWS]:
        count = _count_known_names(source, row)
        if _has_selected_name(source, row):
            may_be_header = True
        elif count == 1:  # a class may be called "question"
            may_be_header = _are_names(row, max_words=2) and not _recurs(row, rows)
        else:
            may_be_header = all(as_number(cell) is None for cell in _nonempty_cells(row))
        counts.append(count if may_be_header else 0)
    return counts.index(max(counts)) if any(counts) else None


def _has_selected_name(source: Source, row: Row) -> bool:
    return not _selected_names(source).isdisjoint(map(key, row.cells))


def _selected_names(source: Source) -> set[str]:
    return {key(flag) for flag in source.column if not flag.isdecimal()} - {""}


def _count_known_names(source: Source, row: Row) -> int:
    selected = _selected_names(source)
    cells = _nonempty_cells(row)
    keys = [key(cell) for cell in cells if key(cell) in selected or not cell.endswith(SENTENCE_ENDS)]
    if set("abcd") <= set(keys):  # the columns of analogies
        return 4
    return len([name for name in keys if name in HEADER_NAMES or name in selected])


def _are_names(row: Row, max_words: int = 3) -> bool:
    """Return whether every cell is a few words, and is neither a number nor a sentence."""
    cells = _nonempty_cells(row)
    are_short = all(len(cell) <= 40 and len(cell.split()) <= max_words for cell in cells)
    are_words = all(as_number(cell) is None and not cell.endswith(SENTENCE_ENDS) for cell in cells)
    return bool(cells) and are_short and are_words


def _is_below_title(rows: Sequence[Row], top: int) -> bool:
    """Return whether any rows above this one are a title: they fill fewer cells, or a blank row follows."""
    width = len(_nonempty_cells(rows[top]))
    return all(len(_nonempty_cells(row)) < width for row in rows[:top]) or _follows_blank(rows, top)


def _follows_blank(rows: Sequence[Row], top: int) -> bool:
    above = rows[top - 1]
    return top > 0 and (not _nonempty_cells(above) or rows[top].line > above.line + above.text.count("\n"))


def _recurs(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether a cell of the row comes again in its column, other than in a repeat of the row."""
    others = [other for other in rows if list(map(key, other.cells)) != list(map(key, row.cells))]
    return any(cell.strip() in _column_values(others, i) for i, cell in enumerate(row.cells))


def _is_above_numbers(rows: Sequence[Row], top: int) -> bool:
    """Return whether a column of numbers starts below this row. pandas gives its first column no name."""
    for i, cell in enumerate(rows[top].cells):
        above, below = _column_values(rows[:top], i), _column_values(rows[top + 1 :], i)
        is_numbers = bool(below) and None not in map(as_number, below)
        if is_numbers and (cell.strip() or i == 0) and all(as_number(value) is None for value in above):
            return True
    return False


def _column_values(rows: Sequence[Row], index: int) -> list[str]:
    values = [row.cells[index][:200].strip() for row in rows if index < len(row.cells)]
    return [value for value in values if value]


def _nonempty_cells(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def is_blank(row: Row) -> bool:
    """Return whether the row holds only delimiters. A lone "" is an empty cell in a table of one column."""
    return not any(map(str.strip, row.cells)) and (len(row.cells) > 1 or '"' not in row.text)


def skip_blank(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        if is_blank(row):
            source.skip("blank line{s}", row.line)
        else:
            yield row


def skip_repeated_headers(source: Source, rows: Iterable[Row], header: Row) -> Iterator[Row]:
    """Yield the rows without the repeats of the header that come from concatenating files."""
    keys = [key(name) for name in _nonempty_cells(header)]
    for row in rows:
        if len(row.text) <= 2 * len(header.text) + 10 and key(row.cells[0]) in ("", *keys):
            found = [key(cell) for cell in _nonempty_cells(row)]
            if found == keys and (len(keys) > 1 or row.cells == header.cells):
                source.skip("repeat{s} of the header", row.line)
                continue
            if found != keys and sorted(found) == sorted(keys):
                raise source.error("the header again, but with its columns in another order", row.line)
        yield row
