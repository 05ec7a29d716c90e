"""Long texts with a label or an answer, and perhaps a query and the sentences that matter.

docs/long-text.md gives the formats.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tinyct.errors import TinyctError
from tinyct.io.layouts import as_label, find_layout, narrowest_first
from tinyct.io.reader import examples_of
from tinyct.io.source import Source
from tinyct.io.table import open_table

Span = tuple[int, int]  # in characters
CONTEXT = "context", "text", "document", "passage"  # its names, the likeliest first
KEYS = "question", "query", *CONTEXT, "label", "answer"


class LongExample(NamedTuple):
    n: int  # its place in the data
    query: str
    text: str
    label: str | None = None
    answer: str | None = None
    relevant: tuple[Span, ...] = ()

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.query, self.text) if self.query else (self.text,)


def read_documents(source: Source, texts: int = 0) -> Iterator[LongExample]:
    """Given how many `texts` a row has, it needs no label and no answer."""
    with open_table(source, texts or 2) as table:
        named = [column for column in table.columns if column.key in KEYS]
        keys = {column.key for column in table.columns}
        is_record = "context" in keys or (keys & {*CONTEXT} and keys & {"answer", "supportingfacts"})
        if source.column or not is_record:
            if not texts:
                yield from listed_documents(examples_of(table, ("labelled text", "labelled pair")))
            elif table.columns:
                columns = find_layout(table, narrowest_first([["text", "pair"][texts - 1]]))[1]
                yield from listed_documents((tuple(cells) for _, cells in table.read(columns)), False)
        elif table.format == "jsonl":
            for n, row in enumerate(table.rows):
                yield _from_record(n, row.cells, source.where(row.line), not texts)
        else:
            for n, (line, cells) in enumerate(table.read(named)):
                record = {column.key: cell for column, cell in zip(named, cells)}
                yield _from_record(n, record, source.where(line), not texts)


def listed_documents(rows: Iterable[Any], labelled: bool = True) -> Iterator[LongExample]:
    """A row is a record; or a text or two, and then any label. The shorter of two texts is the query."""
    for n, row in enumerate(rows):
        if isinstance(row, LongExample):
            yield row._replace(n=n)
            continue
        if not isinstance(row, Mapping):
            cells = list(row) if isinstance(row, tuple | list) else [row]
            label = cells.pop() if labelled and cells else None
            if len(cells) not in (1, 2) or not all(isinstance(text, str) for text in cells):
                need = "a record, or a text or two" + " and a label" * labelled
                raise TinyctError(f"example {n} should be {need}, not {row!r:.60}")
            query, text = sorted(["", *cells], key=len)[-2:]
            row = {"query": query, "context": text, "label": label}
        yield _from_record(n, row, f"example {n}", labelled)


def _from_record(n: int, record: Any, where: str, labelled: bool) -> LongExample:
    record = {str(key).lower(): value for key, value in record.items() if value not in (None, "")}
    query = record.get("question", record.get("query", ""))
    label, answer = record.get("label"), record.get("answer")
    if not isinstance(query, str) or any(isinstance(x, list | dict) for x in (label, answer)):
        raise TinyctError(f"{where}: a question, a label and an answer should each be one text")
    text, sentences = _context(next((record[key] for key in CONTEXT if key in record), ""), where)
    if labelled and (not text.strip() or (label is None and answer is None)):
        raise TinyctError(f"{where}: a record needs a context, and a label or an answer")
    facts, relevant = record.get("supporting_facts", []), []
    facts = zip(facts.get("title", ()), facts.get("sent_id", ())) if isinstance(facts, Mapping) else facts
    for fact in facts if isinstance(facts, list | tuple | zip) else [facts]:
        match fact:
            case str() if fact.strip() and fact.strip() in text:
                relevant.append((start := text.index(fact.strip()), start + len(fact.strip())))
            case [str(), int()] | int() if (key := fact if isinstance(fact, int) else (*fact,)) in sentences:
                relevant.append(sentences[key])
            case _:
                raise TinyctError(f"{where}: the supporting fact {fact!r:.60} is not in the context")
    label, answer = (None if x is None else str(x).strip() for x in (label, answer))
    return LongExample(n, query, text, label and as_label(label), answer, tuple(relevant))


def _context(context: Any, where: str) -> tuple[str, dict[Any, Span]]:
    """One text; and where each sentence lies in it, by its number or by its title and number there."""
    if isinstance(context, Mapping):
        context = list(zip(context.get("title", ()), context.get("sentences", ())))
    if isinstance(context, str):
        return context, {}
    parts: list[tuple[Any, str, str]] = []  # a key, what stands before, and the sentence
    for n, item in enumerate(context if isinstance(context, list | tuple) else [context]):
        match item:
            case str():
                parts.append((n, " ", item))
            case [str(title), [*some]] if all(isinstance(text, str) for text in some):
                parts += [((title, i), " " if i else f"\n\n{title}: ", text) for i, text in enumerate(some)]
            case _:
                raise TinyctError(
                    f"{where}: a context is a text, a list of texts, or a list of [title, [texts]]"
                )
    pieces, spans, at = [], {}, 0
    for key, before, sentence in parts:
        pieces += [before if at else before.lstrip(), sentence.strip()]
        spans[key] = at + len(pieces[-2]), (at := at + len(pieces[-2]) + len(pieces[-1]))
    return "".join(pieces), spans
