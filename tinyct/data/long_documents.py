"""Load long texts with a label or an answer, and perhaps a query. docs/long-text.md gives the formats."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tinyct.data.labels import check_labels
from tinyct.errors import TinyctError, warn
from tinyct.io.reader import examples_of
from tinyct.io.tables.cells import as_label, as_list, as_text
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.source import Source, check_list, is_file, pluralize

Span = tuple[int, int]  # in characters
CONTEXT = "context", "text", "document", "passage"  # its names, the likeliest first
KEYS = "question", "query", *CONTEXT, "label", "answer"


class QAExample(NamedTuple):
    n: int  # its position in the data
    query: str
    text: str
    label: str | None = None
    answer: str | None = None
    relevant: tuple[Span, ...] = ()

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.query, self.text) if self.query else (self.text,)


def load_documents(data: Any, **read_options: Any) -> list[QAExample]:
    """Load long texts that all have a label, or all an answer. A row with neither is skipped."""
    source = Source(data, **read_options)
    found = list(read_documents(source) if is_file(data) else documents_from_list(check_list(data)))
    no_label = {None, *map(as_label, source.no_label)}
    kept = [example for example in found if example.label not in no_label or example.answer is not None]
    if kept and len(kept) < len(found):
        warn(f"{source.name}: skipped {pluralize(len(found) - len(kept), 'row{s}')} with no label or answer")
    if len({example.label is None for example in kept}) != 1:
        raise source.error("there should be examples, all with a label or all with an answer")
    check_labels(source.name, (example.label or "" for example in kept))
    return list(documents_from_list(kept))


def read_documents(source: Source, texts: int = 0) -> Iterator[QAExample]:
    """Yield a file's examples. If `texts` says how many texts a row has, it needs no label or answer."""
    with open_table(source, texts or 2) as table:
        named = [column for column in table.columns if column.key in KEYS]
        keys = {column.key for column in table.columns}
        is_record = "context" in keys or (keys & {*CONTEXT} and keys & {"answer", "supportingfacts"})
        if is_record and not table.selected:
            for n, row in enumerate(table.rows):
                record = row.cells
                if not isinstance(record, dict):
                    record = {column.key: table.text(row, column) for column in named}
                yield _from_record(n, record, table.source.where(row.line), not texts)
        elif not texts:
            schemas = "labelled text", "labelled pair"
            yield from documents_from_list(examples_of(table, *choose_columns(table, schemas)))
        elif table.columns:
            _, columns = choose_columns(table, ["text" if texts == 1 else "any pair"])
            yield from documents_from_list((table.inputs(row, columns) for row in table.rows), False)


def documents_from_list(rows: Iterable[Any], labelled: bool = True) -> Iterator[QAExample]:
    """Yield a list's examples: records, or a text or two and any label. The shorter text is the query."""
    for n, row in enumerate(rows):
        if isinstance(row, QAExample):
            yield row._replace(n=n)
            continue
        if not isinstance(row, Mapping):
            cells = list(row) if isinstance(row, tuple | list) else [row]
            label = cells.pop() if labelled and cells else None
            if len(cells) not in (1, 2) or not all(isinstance(text, str) for text in cells):
                need = "a record, or a text or two" + (" and a label" if labelled else "")
                raise TinyctError(f"example {n} should be {need}, not {row!r:.60}")
            query, text = sorted(["", *cells], key=len)[-2:]
            row = {"query": query, "context": text, "label": label}
        yield _from_record(n, row, f"example {n}", labelled)


def _from_record(n: int, record: Any, where: str, labelled: bool) -> QAExample:
    record = {str(key).lower(): value for key, value in record.items() if value not in (None, "")}
    query = record.get("question", record.get("query", ""))
    label = record.get("label")
    answer = record.get("answer")
    if not isinstance(query, str) or any(isinstance(x, list | dict) for x in (label, answer)):
        raise TinyctError(f"{where}: a question, a label and an answer should each be one text")
    text, sentences = _context(next((record[key] for key in CONTEXT if key in record), ""), where)
    if labelled and not text.strip():
        raise TinyctError(f"{where}: a record needs a context, and a label or an answer")
    facts = record.get("supporting_facts", [])
    if isinstance(facts, Mapping):
        facts = list(zip(facts.get("title", ()), facts.get("sent_id", ())))
    relevant = tuple(_span(fact, text, sentences, where) for fact in as_list(facts))
    label = as_label((as_text(label) or "").strip()) or None
    if answer is not None:
        answer = str(answer).strip()
    return QAExample(n, query, text, label, answer, relevant)


def _span(fact: Any, text: str, sentences: dict[Any, Span], where: str) -> Span:
    """Return the span of a supporting fact: a quotation, a sentence's number, or a title and a number."""
    match fact:
        case str() if fact.strip() and fact.strip() in text:
            start = text.index(fact.strip())
            return start, start + len(fact.strip())
        case int() if fact in sentences:
            return sentences[fact]
        case [str(title), int(number)] if (title, number) in sentences:
            return sentences[title, number]
    raise TinyctError(f"{where}: the supporting fact {fact!r:.60} is not in the context")


def _context(context: Any, where: str) -> tuple[str, dict[Any, Span]]:
    """Return the context as one text, and each sentence's span, by its number or by (title, number)."""
    if isinstance(context, Mapping):
        context = list(zip(context.get("title", ()), context.get("sentences", ())))
    if isinstance(context, str):
        return context, {}
    parts: list[tuple[Any, str, str]] = []  # a key, a separator, and the sentence
    for n, item in enumerate(as_list(context)):
        match item:
            case str():
                parts.append((n, " ", item))
            case [str(title), [*sentences]] if all(isinstance(sentence, str) for sentence in sentences):
                for i, sentence in enumerate(sentences):
                    parts.append(((title, i), " " if i else f"\n\n{title}: ", sentence))
            case _:
                forms = "a text, a list of texts, or a list of [title, [texts]]"
                raise TinyctError(f"{where}: a context is {forms}")
    text = ""
    spans = {}
    for key, separator, sentence in parts:
        text += separator if text else separator.lstrip()
        start = len(text)
        text += sentence.strip()
        spans[key] = start, len(text)
    return text, spans
