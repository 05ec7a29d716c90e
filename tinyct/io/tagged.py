"""Words and their tags: records of two lists, or CoNLL's word a line. docs/data.md gives the formats."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tinyct.errors import warn
from tinyct.io.cells import LISTS, as_text
from tinyct.io.columns import Column, flagged, make_columns, unclear
from tinyct.io.header import MAX_TITLE_ROWS
from tinyct.io.labels import as_label
from tinyct.io.layouts import find_layout, narrowest_first
from tinyct.io.names import key
from tinyct.io.opening import open_table
from tinyct.io.rows import Row, is_blank
from tinyct.io.source import Source, counted, excerpt
from tinyct.io.table import Table

# The names of the columns, the surer first.
WORDS = re.compile("(token|word|form)s?"), re.compile("text|sentence")
TAGS = re.compile("(tag|label)s?"), re.compile(".*(tag|label)s?|ner|[ux]?pos|chunk|bio|iob2?|entity")
SENTENCE = re.compile("(sentence|sent)(id|idx|no|number)?")
METADATA = re.compile(r"# +([^\t=]+=|new(doc|par)\b)")  # as in "# sent_id = 7"; a hashtag is a word
CONLL_U = 10  # columns: a number, the word, its lemma, its part of speech, and more
PART = re.compile(r"\d+[-.]\d+")  # in place of that number: no word, but a contraction or an ellipsis


class Tagged(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]


def read_tagged(source: Source) -> list[Tagged]:
    with open_table(source, by_word=True) as table:
        return tagged_of(table)


def tagged_of(table: Table) -> list[Tagged]:
    texts = list(_of_records(table) if table.format == "jsonl" else _of_lines(table))
    if not texts:
        raise table.source.error("there are no tagged words")
    return texts


def read_untagged(source: Source) -> Iterator[str | list[str]]:
    """Each row's text, with any white space before it, which offsets count. Or a record's list of words."""
    with open_table(source) as table:
        if not table.columns:
            warn(f"{source.name} holds no rows")
            return
        named = [column for column in table.columns if column.key in ("tokens", "words")]
        has_text = any(column.meaning == "text" for column in table.columns)
        if named and table.format == "jsonl" and not has_text and not source.column:
            column = named[0]
        else:
            _, (column,) = find_layout(table, narrowest_first(["text"]))
        for row in table:
            cell = table.cell(row, column)
            if isinstance(cell, LISTS):
                yield _items(source, cell, row.line)
            else:
                text = table.text(row, column)
                yield cell if isinstance(cell, str) and column.title is None else text


def _of_records(table: Table) -> Iterator[Tagged]:
    if not table.columns:
        return
    columns = _columns(table.source, table.columns)
    for row in table:
        if missing := [column for column in columns if table.cell(row, column) is None]:
            raise table.source.error(f"there is no value for column {missing[0]}", row.line)
        words, tags = (_items(table.source, table.cell(row, column), row.line) for column in columns)
        if len(words) != len(tags):
            problem = f"{counted(len(words), 'word{s}')}, but {counted(len(tags), 'tag{s}')}"
            raise table.source.error(problem, row.line)
        if words:
            yield Tagged(*zip(*(_pair(table.source, word, tag, row.line) for word, tag in zip(words, tags))))
        else:
            table.notes.skip("row{s} with no words", row.line)


def _items(source: Source, cell: Any, line: int) -> list[str]:
    """A list, or a text with spaces between its items."""
    if isinstance(cell, str) and re.fullmatch(r"""\[(['"].*['"]|\d[\d, ]+)\]""", cell.strip(), re.DOTALL):
        raise source.error(f"{excerpt(cell)} is a list written as a text: save the data as JSON Lines", line)
    items = [as_text(item) for item in cell] if isinstance(cell, LISTS) else [as_text(cell)]
    texts = [item for item in items if item is not None]
    if len(texts) < len(items):
        raise source.error("each word and each tag should be a text, not a list or an object", line)
    return texts if isinstance(cell, LISTS) else texts[0].split()


def _pair(source: Source, word: str, tag: str, line: int) -> tuple[str, str]:
    if not tag.strip():
        raise source.error(f"the word {excerpt(word)} has no tag", line)
    return word.strip(), as_label(tag.strip())


def _columns(source: Source, columns: list[Column]) -> list[Column]:
    """Of the words, and of the tags."""
    if len(source.column) > 2:
        raise source.error("--column is given once for the tags, or twice: for the words, then the tags")
    given = [flagged(source, columns, flag) for flag in source.column]
    if len(given) == 2:
        return given
    if len(columns) < 2:
        raise unclear(source, columns, "each word needs a tag beside it")
    if any(column.name for column in columns):
        tags = given[0] if given else _named(source, columns, TAGS, "tags")
        return [_named(source, [column for column in columns if column is not tags], WORDS, "words"), tags]
    if len(columns) > 2 and all(value.isdecimal() or PART.fullmatch(value) for value in columns[0].values):
        return [columns[1], *(given or [columns[3 if len(columns) == CONLL_U else 2]])]  # they are numbered
    return [columns[0], *(given or columns[-1:])]


def _named(source: Source, columns: list[Column], names: Sequence[re.Pattern[str]], what: str) -> Column:
    for name in names:
        found = [column for column in columns if name.fullmatch(column.key)]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise unclear(source, columns, f"cannot tell which column holds the {what}")


def _of_lines(table: Table) -> Iterator[Tagged]:
    """A word a row, with a blank row between sentences."""
    source = table.source
    columns, rows = _as_grid(table)
    if not columns:
        return
    words, tags = _columns(source, columns)
    if tags.mostly(lambda cell: " " in cell):  # a sentence a row after all
        yield from _of_records(Table(source, table.notes, columns, (row for row in rows if row.cells)))
        return
    if len(columns) == CONLL_U and words.index == 1:
        rows = [row for row in rows if not (row.cells and PART.fullmatch(row.cells[0]))]
    numbering = [column for column in columns if SENTENCE.fullmatch(column.key) and column is not words]
    for sentence in _sentences(rows, numbering[0].index if numbering else None):
        pairs = [_pair(source, row.cells[words.index], row.cells[tags.index], row.line) for row in sentence]
        yield Tagged(*zip(*pairs))


def _as_grid(table: Table) -> tuple[list[Column], list[Row]]:
    """The columns; and the rows of words, all of one width, among blank ones that have no cells."""
    source = table.source
    rows = [_split(row) for row in table if not METADATA.match(row.text)]
    widths = Counter(len(row.cells) for row in rows if row.cells)
    if not widths:
        return [], []
    width = max(widths, key=lambda width: (widths[width], width))
    header, rows = _below_header(table, rows, width)
    width = len(header) or width
    kept = []
    for row in rows:
        if any("\n" in cell for cell in row.cells):
            raise source.error('quotes join several lines: in CSV, the word " is written """"', row.line)
        if len(row.cells) in (0, width):
            kept.append(row)
        elif row.cells[0] == "#":
            table.notes.skip("comment{s}", row.line)
        elif len(row.cells) < len(header):  # its last cells are empty
            kept.append(row._replace(cells=row.cells + [""] * (width - len(row.cells))))
        else:
            raise source.error(
                f"{excerpt(row.text.strip())} has {counted(len(row.cells), 'cell{s}')}, but most lines have "
                f"{width}: a line is a word and its tag, and a blank line ends a sentence",
                row.line,
            )
    samples = list(zip(*itertools.islice((row.cells for row in kept if row.cells), 100)))
    return make_columns(header or [None] * width, samples) if samples else [], kept


def _split(row: Row) -> Row:
    """A line with no delimiter is split at its spaces."""
    if is_blank(row) or row.text.startswith("-DOCSTART-"):
        return row._replace(cells=[])
    if len(row.cells) == 1:
        return row._replace(cells=[cell for cell in row.cells[0].split(" ") if cell])
    cells = [cell.strip() for cell in row.cells]
    while not cells[-1]:
        cells.pop()
    return row._replace(cells=cells)


def _below_header(table: Table, rows: list[Row], width: int) -> tuple[list[str], list[Row]]:
    """The names of the columns, if there are any; and the rows, with a blank one for any repeat of those."""
    source = table.source
    filled = [*itertools.islice((n for n, row in enumerate(rows) if row.cells), MAX_TITLE_ROWS)]
    named = [n for n in filled if _names_columns(source, rows[n].cells)]
    if source.header:
        named = named or filled
    if source.header is False or not named:
        return [], rows
    top = min(named, key=lambda n: len(rows[n].cells) != width)  # a title may speak of words and tags
    if top != filled[0]:
        table.notes.skip("row{s} above the header", rows[filled[0]].line, filled.index(top))
    header = rows[top].cells
    return header, [row._replace(cells=[]) if row.cells == header else row for row in rows[top + 1 :]]


def _names_columns(source: Source, cells: list[str]) -> bool:
    """Both must be named: "word" may be a word, and POS or B-label a tag."""
    keys = [key(cell) for cell in cells]
    flags = [key(flag) for flag in source.column if not flag.isdecimal()]
    if flags:
        return set(flags) <= set(keys)
    has_words = any(name.fullmatch(each) for name in WORDS for each in keys)
    return has_words and any(TAGS[1].fullmatch(key(cell)) for cell in cells if cell[1:2] != "-")


def _sentences(rows: list[Row], numbering: int | None) -> Iterator[list[Row]]:
    """A sentence's number may stand only beside its first word."""
    sentence: list[Row] = []
    for row in rows:
        number = row.cells[numbering] if row.cells and numbering is not None else ""
        if sentence and (not row.cells or (number and number != sentence[0].cells[numbering])):
            yield sentence
            sentence = []
        if row.cells:
            sentence.append(row)
    if sentence:
        yield sentence
