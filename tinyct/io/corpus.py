"""A corpus to pretrain on: documents, with whatever spans, speakers and labelled pairs the user has for them.

docs/pretraining.md gives the formats. Any of them becomes a stream of Lines and Pairs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tinyct.errors import TinyctError
from tinyct.io.reader import texts_of
from tinyct.io.tables.cells import as_label, as_list
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.opening import RECORD_FORMATS, open_rows, table_of
from tinyct.io.tables.source import Source
from tinyct.io.tables.table import Column, Table

SENTENCE, DOCUMENT, DIALOGUE = 2, 3, 4  # what a line opens
PAIRS = {  # a kind of pair, and its keys in a record
    "paired": ("source", "target"),
    "relevance": ("query", "title", "label"),
    "discourse": ("first", "second", "relation"),
}


class Line(NamedTuple):
    text: str
    opens: int = SENTENCE
    role: int = 0  # in a dialogue, which of two speakers
    phrases: Sequence[Sequence[Any]] = ()  # (start, end), in characters
    entities: Sequence[Sequence[Any]] = ()  # (start, end), or (start, end, name)


class Pair(NamedTuple):
    kind: str
    first: str
    second: str
    label: str = ""


def read_corpus(source: Source, paired: bool = False) -> Iterator[Line | Pair]:
    """In a text file a blank line ends a document. In a table each row is one, or if `paired`, a pair."""
    with open_rows(source) as (source, rows):
        if source.format == "txt":
            yield from from_items(row.text for row in rows)
            return
        table = table_of(source, rows)
        if source.format in RECORD_FORMATS and not table.flagged and _is_annotated(table):
            for row in table.rows:
                yield from from_record(row.cells, source.where(row.line))
        elif table.columns:
            columns = _columns(table, paired)
            for texts in (texts_of(table, row, columns) for row in table.rows):
                yield Pair("paired", *texts) if len(texts) == 2 else Line(texts[0], DOCUMENT)


def _columns(table: Table, paired: bool) -> list[Column]:
    named = [column for key in PAIRS["paired"] for column in table.columns if column.key == key]
    if paired and len(named) == 2 and not table.flagged:
        return named
    _, columns = choose_columns(table, ["text", "any pair"] if paired else ["text"])
    return columns


def _is_annotated(table: Table) -> bool:
    names = {column.name for column in table.columns}
    if names >= {"_id", "title", "text"}:  # BEIR's layout
        return False
    return bool(names & {"text", "turns", "tokens"}) or any(names >= set(keys) for keys in PAIRS.values())


def from_items(items: Iterable[Any]) -> Iterator[Line | Pair]:
    """A text is a line, as in a file; a list is a document; a tuple of two is a pair; a dict is a record."""
    opens = DOCUMENT
    for n, item in enumerate(items):
        if isinstance(item, str):
            if item.strip():
                yield Line(item.strip(), opens)
            opens = SENTENCE if item.strip() else DOCUMENT
            continue
        if isinstance(item, tuple) and len(item) == 2:
            item = dict(zip(PAIRS["paired"], item))
        if isinstance(item, Mapping):
            yield from from_record(item, f"example {n}")
        else:
            yield from from_items(_texts(item, f"example {n}"))
        opens = DOCUMENT


def from_record(record: Any, where: str) -> Iterator[Line | Pair]:
    if "turns" in record:
        turns = _texts(record["turns"], f"{where}: turns")
        speakers = record.get("speakers") or [n % 2 for n in range(len(turns))]
        if not isinstance(speakers, list) or len(speakers) != len(turns):
            raise TinyctError(f"{where}: speakers should have one name for each of the {len(turns)} turns")
        spoken = [(turn, int(who != speakers[0])) for turn, who in zip(turns, speakers) if turn.strip()]
        yield from (Line(turn, SENTENCE if n else DIALOGUE, role) for n, (turn, role) in enumerate(spoken))
    elif "text" in record:
        (text,) = _texts([record["text"] or ""], f"{where}: text")
        phrases = _spans(record.get("phrases"), text, f"{where}: phrases")
        entities = _spans(record.get("entities"), text, f"{where}: entities")
        yield Line(text, DOCUMENT, 0, phrases, entities)
    elif "tokens" in record:
        yield _tagged(_texts(record["tokens"], f"{where}: tokens"), record.get("tags"), where)
    elif kind := next((kind for kind, keys in PAIRS.items() if all(key in record for key in keys)), None):
        first, second, *label = (record[key] for key in PAIRS[kind])
        yield Pair(kind, *_texts([first, second], where), *(as_label(str(value)) for value in label))
    else:
        raise TinyctError(f"{where}: a record needs text, tokens, turns, or the keys of a pair")


def _texts(value: Any, where: str) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(text, str) for text in value):
        raise TinyctError(f"{where} should be text, or a list of texts, not {value!r:.60}")
    return list(value)


def _spans(spans: Any, text: str, where: str) -> list[Any]:
    if spans is None:
        return []
    for span in as_list(spans):
        match span:
            case [int(start), int(end)] | [int(start), int(end), str()] if 0 <= start < end <= len(text):
                continue
        raise TinyctError(
            f"{where}: a span is [start, end] or [start, end, name], "
            f"within the text's {len(text)} characters, not {span!r:.40}"
        )
    return list(spans)


def _tagged(tokens: list[str], tags: Any, where: str) -> Line:
    """B- begins an entity, I- goes on with it, and O is outside."""
    tags = ["O"] * len(tokens) if tags is None else _texts(tags, f"{where}: tags")
    if len(tags) != len(tokens) or any(tag[:1] not in ("B", "I", "O") for tag in tags):
        raise TinyctError(f"{where}: tags should be B-, I- or O, one for each of the {len(tokens)} tokens")
    entities: list[list[int]] = []
    at = 0
    for token, tag in zip(tokens, tags):
        if tag[0] == "I" and entities and entities[-1][1] == at - 1:
            entities[-1][1] = at + len(token)
        elif tag[0] != "O":
            entities.append([at, at + len(token)])
        at += len(token) + 1
    return Line(" ".join(tokens), DOCUMENT, entities=entities)
