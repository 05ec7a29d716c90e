"""Where a grid of cells starts, and whether with a header. A wrong choice loses a row: doubt is an error."""

from collections.abc import Iterable, Iterator, Sequence

from tinyct.io.tables.cells import Row, as_number
from tinyct.io.tables.names import HEADER_NAMES, key
from tinyct.io.tables.source import Source, excerpt

MAX_TITLE_ROWS = 10
SENTENCE_ENDS = tuple(".?!。？！")


def find_header(source: Source, rows: Sequence[Row]) -> tuple[int, bool]:
    """From a table's first rows, give how many of them are a title, and whether the next is a header."""
    named = find_named_row(source, rows)
    if source.header is False and not (source.inherited and named is not None):
        return 0, False
    if named is not None:
        is_flagged = bool(_flagged_names(source) & set(map(key, rows[named].cells)))
        if is_flagged or _is_title(rows, named) or _heads_numbers(rows, named):
            return named, True
    top = next((n for n, row in enumerate(rows[:MAX_TITLE_ROWS]) if len(_filled(row)) > 1), 0)
    is_wider = bool(source.header) and len(rows[top].cells) > len(rows[0].cells)
    if not (_are_names(rows[top]) or _follows_blank(rows, top) or is_wider):
        top = 0
    first, *below = rows[top:]
    if source.header or _filled(first) == [str(n) for n in range(max(len(_filled(first)), 2))]:
        return top, True  # pandas numbers the columns that have no names
    if named is not None:
        problem = f"is {excerpt(rows[named].text.strip())} a header, or data like the rows above it?"
        raise source.error(f"{problem} Pass its names with --column, or --no-header", rows[named].line)
    if not _recurs(first, below):
        if _are_names(first) and _heads_numbers(rows, top):
            return top, True
        if _are_names(first) or _known_names(source, first):
            problem = f"is {excerpt(first.text.strip())} a header or data?"
            raise source.error(f"{problem} Pass --header or --no-header", first.line)
    return (top if _follows_blank(rows, top) else 0), False


def find_named_row(source: Source, rows: Sequence[Row]) -> int | None:
    """Find the top row with the most known or flagged names. A row with a number in it is no header."""

    def count(n: int) -> int:
        known = _known_names(source, rows[n])
        if _flagged_names(source) & set(map(key, rows[n].cells)):
            return known
        if known == 1:  # a class may be called "question"
            return int(_are_names(rows[n], most_words=2) and not _recurs(rows[n], rows))
        return known if all(as_number(cell) is None for cell in _filled(rows[n])) else 0

    counts = [count(n) for n in range(min(len(rows), MAX_TITLE_ROWS))]
    return counts.index(max(counts)) if any(counts) else None


def _flagged_names(source: Source) -> set[str]:
    return {key(flag) for flag in source.column if not flag.isdecimal()} - {""}


def _known_names(source: Source, row: Row) -> int:
    flagged = _flagged_names(source)
    keys = [key(cell) for cell in _filled(row) if key(cell) in flagged or not cell.endswith(SENTENCE_ENDS)]
    if set("abcd") <= set(keys):  # the columns of analogies
        return 4
    return sum(name in HEADER_NAMES or name in flagged for name in keys)


def _are_names(row: Row, most_words: int = 3) -> bool:
    """Whether every cell is a few words, and is neither a number nor a sentence."""
    cells = _filled(row)
    are_short = all(len(cell) <= 40 and len(cell.split()) <= most_words for cell in cells)
    are_words = all(as_number(cell) is None and not cell.endswith(SENTENCE_ENDS) for cell in cells)
    return bool(cells) and are_short and are_words


def _is_title(rows: Sequence[Row], top: int) -> bool:
    """The rows above a header are a title if they fill fewer cells, or if a blank row sets them off."""
    return all(len(_filled(row)) < len(_filled(rows[top])) for row in rows[:top]) or _follows_blank(rows, top)


def _follows_blank(rows: Sequence[Row], top: int) -> bool:
    above = rows[top - 1]
    return top > 0 and (not _filled(above) or rows[top].line > above.line + above.text.count("\n"))


def _recurs(row: Row, rows: Sequence[Row]) -> bool:
    """Whether a cell stands again in its own column. Joined files repeat their whole header."""
    others = [other for other in rows if list(map(key, other.cells)) != list(map(key, row.cells))]
    return any(cell.strip() in _column(others, i) for i, cell in enumerate(row.cells))


def _heads_numbers(rows: Sequence[Row], top: int) -> bool:
    """Whether a column of numbers starts right below this row. pandas gives its first column no name."""
    for i, cell in enumerate(rows[top].cells):
        above, below = _column(rows[:top], i), _column(rows[top + 1 :], i)
        is_numbers = bool(below) and None not in map(as_number, below)
        if is_numbers and (cell.strip() or i == 0) and all(as_number(value) is None for value in above):
            return True
    return False


def _column(rows: Sequence[Row], index: int) -> list[str]:
    values = [row.cells[index][:200].strip() for row in rows if index < len(row.cells)]
    return [value for value in values if value]


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def is_blank(row: Row) -> bool:
    """An empty line, or bare delimiters. A lone "" is how a table of one column writes an empty cell."""
    return not any(map(str.strip, row.cells)) and (len(row.cells) > 1 or '"' not in row.text)


def skip_blank(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        if is_blank(row):
            source.skip("blank line{s}", row.line)
        else:
            yield row


def skip_repeated_headers(source: Source, rows: Iterable[Row], header: Row) -> Iterator[Row]:
    """Joining files repeats their header."""
    keys = [key(name) for name in _filled(header)]
    for row in rows:
        if len(row.text) <= 2 * len(header.text) + 10 and key(row.cells[0]) in ("", *keys):
            found = [key(cell) for cell in _filled(row)]
            if found == keys and (len(keys) > 1 or row.cells == header.cells):
                source.skip("repeat{s} of the header", row.line)
                continue
            if found != keys and sorted(found) == sorted(keys):
                raise source.error("the header again, but with its columns in another order", row.line)
        yield row
