"""Read words and their tags, from records of two lists or from CoNLL. docs/data.md gives the formats."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tinyct.data.examples import fingerprint
from tinyct.data.labels import check_labels
from tinyct.data.overlap import leaking
from tinyct.errors import warn
from tinyct.io.tables.cells import LISTS, TOP_ROWS, Row, as_label, as_text
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.delimited import in_quotes
from tinyct.io.tables.header import MAX_TITLE_ROWS, is_blank
from tinyct.io.tables.names import key
from tinyct.io.tables.opening import RECORD_FORMATS, build_table, open_rows, open_table, table_of
from tinyct.io.tables.source import Source, excerpt, is_file, pluralize
from tinyct.io.tables.table import Column, Table
from tinyct.text.bio import check_tags

# Patterns for the names of the columns, the more certain first.
WORDS = re.compile("(token|word|form)s?"), re.compile("text|sentence")
TAGS = re.compile("(tag|label)s?"), re.compile(".*(tag|label)s?|ner|[ux]?pos|chunk|bio|iob2?|entity")
SENTENCE_ID = re.compile("(sentence|sent)(id|idx|no|number)?")
METADATA = re.compile(r"# +([^\t=]+=|new(doc|par)\b)")  # as in "# sent_id = 7"; a hashtag is a word
NON_WORD_ID = re.compile(r"\d+[-.]\d+")  # in CoNLL-U, the id of a contraction or an ellipsis


class Tagged(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]


@dataclass(frozen=True)
class TaggedDataset:
    texts: list[Tagged]

    min_examples = 1

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.texts)

    def inputs(self) -> Iterator[str]:
        return (" ".join(text.words) for text in self.texts)

    def without(self, held_out: Iterable[str]) -> "TaggedDataset":
        leaks = leaking(held_out, self.inputs())
        return TaggedDataset([text for text, joined in zip(self.texts, self.inputs()) if joined not in leaks])


def load_tagged(data: Any, **read_options: Any) -> list[Tagged]:
    source = Source(data, **read_options)
    texts = read_tagged(source)
    tags = {tag for text in texts for tag in text.tags}
    check_labels(source.name, tags)
    check_tags(source.name, tags)
    return texts


def read_tagged(source: Source) -> list[Tagged]:
    is_conll = is_file(source.path) and (source.format or source.extension) not in ("csv", "xlsx")
    if is_conll:  # a comma or a quote is a word
        source = replace(source, delimiter=(source.delimiter or "").strip(" ") or "\t", quotes=False)
    with open_rows(source, min_columns=2) as (source, rows):
        if source.format in RECORD_FORMATS:
            texts = list(_from_records(table_of(source, rows)))
        else:
            texts = list(_from_conll(source, _without_spreadsheet_quotes(list(rows)) if is_conll else rows))
    if not texts:
        raise source.error("there are no tagged words")
    return texts


def read_untagged(source: Source) -> Iterator[str | list[str]]:
    """Yield each row's list of words, or else its text, unstripped so that offsets match the file."""
    with open_table(source) as table:
        if not table.columns:
            warn(f"{source.name} holds no rows")
            return
        lists = [column for column in table.columns if column.holds_lists]
        named = [column for column in lists if column.key in ("tokens", "words")]
        if named and not table.selected and not table.with_role("text"):
            column = named[0]
        else:
            _, (column,) = choose_columns(table, ["text"])
        for row in table.rows:
            cell = table.cell(row, column)
            if isinstance(cell, LISTS):
                yield _items(source, cell, row.line)
            else:
                (text,) = table.inputs(row, [column])
                yield cell if isinstance(cell, str) and cell.strip() == text else text


def _from_records(table: Table) -> Iterator[Tagged]:
    if not table.columns:
        return
    columns = _columns(table)
    for row in table.rows:
        if missing := [column for column in columns if table.cell(row, column) is None]:
            raise table.source.error(f"there is no value for column {missing[0]}", row.line)
        words, tags = (_items(table.source, table.cell(row, column), row.line) for column in columns)
        if len(words) != len(tags):
            problem = f"{pluralize(len(words), 'word{s}')}, but {pluralize(len(tags), 'tag{s}')}"
            raise table.source.error(problem, row.line)
        if words:
            yield _tagged(table.source, [(word, tag, row.line) for word, tag in zip(words, tags)])
        else:
            table.source.skip("row{s} with no words", row.line)


def _items(source: Source, cell: Any, line: int) -> list[str]:
    """Return the words or tags of a cell, which is a list or a text with spaces between its items."""
    if isinstance(cell, str) and re.fullmatch(r"""\[(['"].*['"]|\d[\d, ]+)\]""", cell.strip(), re.DOTALL):
        raise source.error(f"{excerpt(cell)} is a list written as a text: save the data as JSON Lines", line)
    items = [as_text(item) for item in cell] if isinstance(cell, LISTS) else [as_text(cell)]
    texts = [item for item in items if item is not None]
    if len(texts) < len(items):
        raise source.error("each word and each tag should be a text, not a list or an object", line)
    return texts if isinstance(cell, LISTS) else texts[0].split()


def _tagged(source: Source, tokens: list[tuple[str, str, int]]) -> Tagged:
    """Return a sentence, from each token's word, tag and line."""
    for word, tag, line in tokens:
        if not tag.strip():
            raise source.error(f"the word {excerpt(word)} has no tag", line)
    words = tuple(word.strip() for word, _, _ in tokens)
    return Tagged(words, tuple(as_label(tag.strip()) for _, tag, _ in tokens))


def _columns(table: Table) -> list[Column]:
    """Return the column of the words, and that of the tags."""
    columns = table.columns
    if len(table.selected) > 2:
        raise table.source.error(
            "--column is given once for the tags, or twice: for the words, then the tags"
        )
    if len(table.selected) == 2:
        return table.selected
    if len(columns) < 2:
        raise table.ambiguous("each word needs a tag beside it")
    if table.has_header:
        (tags,) = table.selected or [_column_named(table, columns, TAGS, "tags")]
        others = [column for column in columns if column is not tags]
        return [_column_named(table, others, WORDS, "words"), tags]
    if table.source.extension == "conllu" and len(columns) > 3:
        return [columns[1], *(table.selected or [columns[3]])]
    starts_with_ids = all(value.isdecimal() or NON_WORD_ID.fullmatch(value) for value in columns[0].values)
    if len(columns) > 2 and starts_with_ids:
        raise table.ambiguous("the first column holds numbers: name the words, and then the tags")
    return [columns[0], *(table.selected or columns[-1:])]


def _column_named(table: Table, columns: list[Column], names: Sequence[re.Pattern[str]], what: str) -> Column:
    for name in names:
        found = [column for column in columns if name.fullmatch(column.key)]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise table.ambiguous(f"cannot tell which column holds the {what}")


def _from_conll(source: Source, lines: Iterable[Row]) -> Iterator[Tagged]:
    """Read a word a row, with a blank row between sentences."""
    header, rows = _as_grid(source, lines)
    filled = [row for row in rows if row.cells]
    if not filled:
        return
    table = build_table(source, header or [None] * len(filled[0].cells), filled[:TOP_ROWS], iter(filled))
    words, tags = _columns(table)
    if tags.mostly(lambda cell: " " in cell):  # a row holds a sentence, with spaces between its items
        yield from _from_records(table)
        return
    word_count, tag_count = (len({row.cells[column.index] for row in filled}) for column in (words, tags))
    if tag_count > word_count and not table.has_header and len(table.selected) < 2:
        counts = f"{tag_count:,} different tags for {word_count:,} different words"
        raise table.ambiguous(f"there are {counts}: is the tag first? Name the words, and then the tags")
    if words.index == 1 and len(table.columns) == 10:  # CoNLL-U
        rows = [row for row in rows if not (row.cells and NON_WORD_ID.fullmatch(row.cells[0]))]
    ids = [column for column in table.columns if SENTENCE_ID.fullmatch(column.key) and column is not words]
    for sentence in _sentences(rows, ids[0].index if ids else None):
        yield _tagged(source, [(row.cells[words.index], row.cells[tags.index], row.line) for row in sentence])


def _without_spreadsheet_quotes(rows: list[Row]) -> list[Row]:
    """Unquote the cells if every quote is as a spreadsheet writes it. Otherwise quotes are words."""

    def unquoted(cell: str) -> str:
        return cell[1:-1].replace('""', '"') if '"' in cell else cell

    if all(cell == in_quotes(unquoted(cell)) for row in rows for cell in row.cells if '"' in cell):
        return [row._replace(cells=[*map(unquoted, row.cells)]) for row in rows]
    return rows


def _as_grid(source: Source, lines: Iterable[Row]) -> tuple[list[str], list[Row]]:
    """Return any header, and rows that all have one width, except that a blank row has no cells."""
    rows = [_split(row) for row in lines if not METADATA.match(row.text)]
    widths = Counter(len(row.cells) for row in rows if row.cells)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    header, rows = _split_header(source, rows, width)
    width = len(header) or width
    kept = []
    for row in rows:
        if any("\n" in cell for cell in row.cells):
            raise source.error('quotes join several lines: in CSV, the word " is written """"', row.line)
        if len(row.cells) in (0, width):
            kept.append(row)
        elif row.cells[0] == "#":
            source.skip("comment{s}", row.line)
        elif len(row.cells) < len(header):  # its last cells are empty
            kept.append(row._replace(cells=row.cells + [""] * (width - len(row.cells))))
        else:
            raise source.error(
                f"{excerpt(row.text.strip())} has {pluralize(len(row.cells), 'cell{s}')}, but most lines "
                f"have {width}: a line is a word and its tag, and a blank line ends a sentence",
                row.line,
            )
    return header, kept


def _split(row: Row) -> Row:
    """Return the row with its cells stripped. A line with no delimiter is split at its spaces."""
    if is_blank(row) or row.text.startswith("-DOCSTART-"):
        return row._replace(cells=[])
    if len(row.cells) == 1:
        return row._replace(cells=[cell for cell in row.cells[0].split(" ") if cell])
    cells = [cell.strip() for cell in row.cells]
    while not cells[-1]:
        cells.pop()
    return row._replace(cells=cells)


def _split_header(source: Source, rows: list[Row], width: int) -> tuple[list[str], list[Row]]:
    """Return the column names, if any, and the rows below them. A repeat of the names becomes blank."""
    filled = [n for n, row in enumerate(rows) if row.cells][:MAX_TITLE_ROWS]
    named = [n for n in filled if _is_header(source, rows[n].cells)]
    if source.header:
        named = named or filled
    if source.header is False or not named:
        return [], rows
    top = min(named, key=lambda n: len(rows[n].cells) != width)  # a title may speak of words and tags
    for n in filled[: filled.index(top)]:
        source.skip("row{s} above the header", rows[n].line)
    header = rows[top].cells
    return header, [row._replace(cells=[]) if row.cells == header else row for row in rows[top + 1 :]]


def _is_header(source: Source, cells: list[str]) -> bool:
    """Return whether the cells name both columns. One name is too few: "word" is a word, and POS a tag."""
    keys = [key(cell) for cell in cells]
    flags = [key(flag) for flag in source.column if not flag.isdecimal()]
    if flags and (set(flags) <= set(keys) or not source.inherited):
        return set(flags) <= set(keys)
    has_words = any(name.fullmatch(each) for name in WORDS for each in keys)
    return has_words and any(TAGS[1].fullmatch(key(cell)) for cell in cells if cell[1:2] != "-")


def _sentences(rows: list[Row], id_column: int | None) -> Iterator[list[Row]]:
    """Yield each sentence's rows. A blank row ends one, as does a new value in the id column."""
    sentence: list[Row] = []
    for row in rows:
        number = row.cells[id_column] if row.cells and id_column is not None else ""
        if sentence and (not row.cells or (number and number != sentence[0].cells[id_column])):
            yield sentence
            sentence = []
        if row.cells:
            sentence.append(row)
    if sentence:
        yield sentence
