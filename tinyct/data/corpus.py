"""Read a corpus for pretraining, from a file or a list, as Lines of text and labelled Pairs.

The lines wait in a temporary file, not in memory. docs/pretraining.md gives the formats of records.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tinyct.data.examples import load_examples
from tinyct.data.flags import inherited_flags
from tinyct.data.overlap import overlapping_pairs
from tinyct.errors import TinyctError, warn
from tinyct.io.tables.cells import as_label, as_list
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.opening import RECORD_FORMATS, open_rows, table_of
from tinyct.io.tables.source import Source, check_list, is_file
from tinyct.io.tables.table import Table
from tinyct.text.bio import Scheme
from tinyct.text.pretraining.annotations import DIALOGUE, DOCUMENT, SENTENCE, Line, Pair
from tinyct.text.pretraining.tokenized_corpus import CorpusLines

PAIRS = {  # a kind of pair, and its keys in a record
    "paired": ("source", "target"),
    "relevance": ("query", "title", "label"),
    "discourse": ("first", "second", "relation"),
}


class CorpusDataset:
    min_examples = 1

    def __init__(
        self,
        data: Any,
        layouts: Sequence[str],
        read_options: dict[str, Any],
        extra_files: Mapping[str, str | None],
    ) -> None:
        """Read the data. `extra_files` maps each kind of record that is wanted to its file, or None."""
        paired = "pair" in layouts
        if is_file(data):
            items = read_corpus(Source(data, **read_options), paired)
        else:
            items = from_items(check_list(data, "lines"))
        extra = [
            _read_extra(kind, path, inherited_flags(data, path, read_options))
            for kind, path in extra_files.items()
            if path
        ]
        self.lines = CorpusLines(itertools.chain(items, *extra))
        if not any(text.strip() for text in self.inputs()):
            raise TinyctError(f"{Source(data).name} holds no text")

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
        """Return no documents, since held-out queries do not search the lines of a corpus."""
        return []

    def inputs(self) -> Iterator[str]:
        return (line.text for line in self.lines)

    def without(self, held_out: Iterable[str]) -> "CorpusDataset":
        """Return the corpus without the lines and pairs that are held out, or that overlap what is."""
        held_out = list(held_out)
        leaks = {n for _, n in overlapping_pairs(held_out, self.inputs())}
        pairs = [pair for of_kind in self.lines.pairs.values() for pair in of_kind]
        texts = (text for pair in pairs for text in (pair.first, pair.second))
        leaking_pairs = {pairs[n // 2] for _, n in overlapping_pairs(held_out, texts)}
        if not leaks and not leaking_pairs:
            return self
        rest = copy.copy(self)
        rest.lines = CorpusLines(_lines_without(self.lines, leaks))
        for pair in pairs:
            if pair not in leaking_pairs:
                rest.lines.pairs[pair.kind].append(pair)
        return rest


def _lines_without(lines: Iterable[Line], left_out: set[int]) -> Iterator[Line]:
    """Yield the lines that are not left out. If one that starts a document is, the next line starts it."""
    opens = 0
    for n, line in enumerate(lines):
        opens = max(opens, line.opens)
        if n not in left_out:
            yield line._replace(opens=opens)
            opens = 0


def _read_extra(kind: str, path: str, read_options: dict[str, Any]) -> Iterator[Line | Pair]:
    if kind != "dialogues":
        yield from (Pair(kind, *row) for row in load_examples(path, ("labelled pair",), **read_options))
        return
    for item in read_corpus(Source(path, **read_options)):
        if isinstance(item, Line) and item.opens == DOCUMENT:
            raise TinyctError(
                f'{path}: dialogues are JSON Lines, each such as {{"turns": ["Hi.", "Hello."]}}'
            )
        yield item


def read_corpus(source: Source, paired: bool = False) -> Iterator[Line | Pair]:
    """Yield a file's items. A blank line ends a document; a table's row is one, or if `paired`, a pair."""
    with open_rows(source) as (source, rows):
        if source.format == "txt":
            yield from from_items(row.text for row in rows)
            return
        table = table_of(source, rows)
        if source.format in RECORD_FORMATS and not table.selected and _is_annotated(table):
            for row in table.rows:
                yield from from_record(row.cells, source.where(row.line))
        elif table.columns:
            columns = [column for key in PAIRS["paired"] for column in table.columns if column.key == key]
            if not paired or len(columns) != 2 or table.selected:
                _, columns = choose_columns(table, ["text", "any pair"] if paired else ["text"])
            for texts in (table.inputs(row, columns) for row in table.rows):
                yield Pair("paired", *texts) if len(texts) == 2 else Line(texts[0], DOCUMENT)


def _is_annotated(table: Table) -> bool:
    names = {column.name for column in table.columns}
    if names >= {"_id", "title", "text"}:  # BEIR's layout
        return False
    return bool(names & {"text", "turns", "tokens"}) or any(names >= set(keys) for keys in PAIRS.values())


def from_items(items: Iterable[Any]) -> Iterator[Line | Pair]:
    """Yield a list's items: a text is a line, a list a document, a 2-tuple a pair, and a dict a record."""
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
        spoken = [(turn, speaker) for turn, speaker in zip(turns, speakers) if turn.strip()]
        for n, (turn, speaker) in enumerate(spoken):
            yield Line(turn, SENTENCE if n else DIALOGUE, role=0 if speaker == speakers[0] else 1)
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
    """Return the tokens as one line, with their BIO tags as entity spans. The entity types are ignored."""
    tags = ["O"] * len(tokens) if tags is None else _texts(tags, f"{where}: tags")
    if len(tags) != len(tokens) or any(tag[:1] not in ("B", "I", "O") for tag in tags):
        raise TinyctError(f"{where}: tags should be B-, I- or O, one for each of the {len(tokens)} tokens")
    starts = [0, *itertools.accumulate(len(token) + 1 for token in tokens)]  # in characters
    spans = Scheme("BIO").entities([tag[0] for tag in tags])  # in tokens
    entities = [[starts[first], starts[stop] - 1] for _, first, stop in spans]
    return Line(" ".join(tokens), DOCUMENT, entities=entities)
