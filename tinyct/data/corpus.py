"""Text for pretraining, from a file or a list of lines. It is tokenised into a file, not held in memory."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tinyct.data.examples import load_examples
from tinyct.data.flags import inherited_flags
from tinyct.data.overlap import overlapping_pairs
from tinyct.errors import TinyctError, warn
from tinyct.io.reader import texts_of
from tinyct.io.tables.cells import as_label, as_list
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.opening import RECORD_FORMATS, open_rows, table_of
from tinyct.io.tables.source import Source, check_list, is_file
from tinyct.io.tables.table import Column, Table
from tinyct.text.pretraining.lines import DIALOGUE, DOCUMENT, SENTENCE, Line, Pair
from tinyct.text.pretraining.tokenized_corpus import CorpusLines


class CorpusDataset:
    min_examples = 1

    def __init__(
        self,
        data: Any,
        layouts: Sequence[str],
        reading: dict[str, Any],
        extra_files: Mapping[str, str | None],
    ) -> None:
        """`extra_files` has the kinds of record that are wanted besides text, each with any file of them."""
        paired = "pair" in layouts
        if is_file(data):
            items = read_corpus(Source(data, **reading), paired)
        else:
            items = from_items(check_list(data, "lines"))
        extra = [
            _read_extra(kind, path, inherited_flags(data, path, reading))
            for kind, path in extra_files.items()
            if path
        ]
        self.lines = CorpusLines(itertools.chain(items, *extra))
        if not any(text.strip() for text in self.inputs()):
            raise TinyctError(f"{Source(data).name if is_file(data) else 'the data'} holds no text")

        pairs = self.lines.pairs
        for kind in sorted(pairs.keys() - {"paired", *extra_files}):
            warn(f"skipped {len(pairs[kind]):,} {kind} pairs, which only ernie2 learns from")
        if paired and "paired" in pairs and (plain := self.lines.count - 2 * len(pairs["paired"])):
            warn(f"the data has pairs, so its {plain:,} lines of plain text are not trained on")

    def __len__(self) -> int:
        return self.lines.count

    @property
    def fingerprint(self) -> str:
        return self.lines.fingerprint

    @property
    def documents(self) -> list[str]:
        """The lines of a corpus are not searched by held-out queries."""
        return []

    def inputs(self) -> Iterator[str]:
        return (line.text for line in self.lines)

    def without(self, held_out: Iterable[str]) -> "CorpusDataset":
        """Give the corpus without the lines and pairs that are held out, or that overlap what is."""
        held_out = list(held_out)
        leaks = {n for _, n in overlapping_pairs(held_out, self.inputs())}
        pairs = [pair for own in self.lines.pairs.values() for pair in own]
        texts = (text for pair in pairs for text in (pair.first, pair.second))
        leaking_pairs = {pairs[n // 2] for _, n in overlapping_pairs(held_out, texts)}
        if not leaks and not leaking_pairs:
            return self
        rest = copy.copy(self)
        rest.lines = CorpusLines(_lines_but(self.lines, leaks))
        for pair in pairs:
            if pair not in leaking_pairs:
                rest.lines.pairs[pair.kind].append(pair)
        return rest


def _lines_but(lines: Iterable[Line], left_out: set[int]) -> Iterator[Line]:
    """If a line that opens a document is left out, the next line opens it."""
    opens = 0
    for n, line in enumerate(lines):
        opens = max(opens, line.opens)
        if n not in left_out:
            yield line._replace(opens=opens)
            opens = 0


def _read_extra(kind: str, path: str, reading: dict[str, Any]) -> Iterator[Line | Pair]:
    if kind != "dialogues":
        yield from (Pair(kind, *row) for row in load_examples(path, ("labelled pair",), **reading))
        return
    for item in read_corpus(Source(path, **reading)):
        if isinstance(item, Line) and item.opens == DOCUMENT:
            raise TinyctError(
                f'{path}: dialogues are JSON Lines, each such as {{"turns": ["Hi.", "Hello."]}}'
            )
        yield item


PAIRS = {  # a kind of pair, and its keys in a record
    "paired": ("source", "target"),
    "relevance": ("query", "title", "label"),
    "discourse": ("first", "second", "relation"),
}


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
