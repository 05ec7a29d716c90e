"""What `train retrieval` learns from: queries with their documents, whether given or made up."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.collection import Collection, from_rows, is_folder, load_collection, refuse_flags
from tinyct.data.made_up import DOCUMENTS, make_up_queries
from tinyct.data.rows import fingerprint, is_file, listed_rows, load_examples, table_of_dicts
from tinyct.errors import TinyctError, warn
from tinyct.io.beir import read_corpus, splits_of
from tinyct.io.candidates import find_columns
from tinyct.io.columns import flagged
from tinyct.io.layouts import LAYOUTS, narrowest_first
from tinyct.io.notes import Notes
from tinyct.io.opening import open_table
from tinyct.io.reader import Source, examples_of
from tinyct.io.table import Table
from tinyct.io.titled import Titled, titled_texts

ANY_ROWS = "text", "candidates", "scored pair"
FEW_QUERIES = 500  # with fewer, the documents supply more
LEAST_TO_HOLD_OUT = 200  # queries
HELD_OUT = 40, 300  # a tenth of the queries, within these bounds
SEARCHED = 1000  # the held-out queries' own documents are topped up to so many


class Query(NamedTuple):
    """Documents go by their place in the corpus."""

    text: str
    positives: tuple[int, ...]
    negatives: tuple[int, ...] = ()
    passage: str = ""  # of a made-up query: what is read in place of its document, which would give it away


class HeldOut(NamedTuple):
    collection: Collection
    unit: str = "queries"


class QueryDataset:
    def __init__(self, data: Any, reading: dict[str, Any], corpus: Any, made_up: bool | None) -> None:
        self.data = data
        self.documents: list[str] = []  # no two are equal
        self.examples: list[Query] = []
        self._place: dict[str, int] = {}
        self._titles: dict[int, str] = {}
        self._read(data, reading)
        if corpus is not None:
            self._add_documents(_load_rows(corpus, {}, ("text",)))
        given = len(self.examples)
        if made_up or (made_up is None and given < FEW_QUERIES):
            pairs = make_up_queries(self.documents, self._titles)
            self.examples += [Query(text, (n,), (), passage) for n, text, passage in pairs]
        if not self.examples and made_up is not False:
            raise TinyctError(
                "the data has no queries, and none can be made up, since no document has a title or two "
                "sentences: give pairs, naming their two columns with --column if need be; or train simcse"
            )
        if len(self.examples) < 2 or len(self.documents) < 2:
            raise TinyctError("retrieval needs at least two queries and two documents")
        if not given and (unused := len(self.documents) - len({query.positives for query in self.examples})):
            warn(
                f"{unused:,} of {len(self.documents):,} documents give no query: that takes a title or two "
                f"sentences, and at most {DOCUMENTS:,} are used"
            )

    @property
    def fingerprint(self) -> str:
        return f"{fingerprint(self.examples)} on {fingerprint(self.documents)}"

    def inputs(self) -> Iterator[str]:
        return itertools.chain((query.text for query in self.examples), self.documents)

    def hold_out(self) -> HeldOut | None:
        """A BEIR folder's dev split; or else some queries, which are no longer trained on."""
        if is_folder(self.data) and "dev" in splits_of(self.data):
            return HeldOut(load_collection(self.data, "dev"))
        given = [query for query in self.examples if not query.passage]
        if len(given) >= LEAST_TO_HOLD_OUT:
            held, _ = _split(given)
            leaving = {query.text for query in held}
            self.examples = [query for query in self.examples if query.text not in leaving]
            return HeldOut(self._collection(held, _shuffled(self.documents)))
        # One made-up query for each document, since the passage of one may hold the text of another.
        of_document = {query.positives: query for query in _shuffled(self.examples) if query.passage}
        if len(of_document) < LEAST_TO_HOLD_OUT:
            return None
        held, rest = _split(list(of_document.values()))
        unseen = {query.positives for query in held}
        self.examples = [
            query for query in self.examples if not (query.passage and query.positives in unseen)
        ]
        judged = {n for query in given for n in query.positives + query.negatives}
        for (n,) in unseen:
            if n not in judged:
                self.documents[n] = ""  # the objective passes over an empty one
        return HeldOut(self._collection(held, [query.passage for query in rest]), "made-up queries")

    def _collection(self, queries: list[Query], others: list[str]) -> Collection:
        rows = []
        for query in queries:
            positives = [query.passage] if query.passage else [self.documents[n] for n in query.positives]
            rows += [(query.text, text, 1.0) for text in positives]
            rows += [(query.text, self.documents[n], 0.0) for n in query.negatives]
        collection = from_rows(rows)
        taken = {*collection.documents, *collection.queries}
        room = max(SEARCHED - len(collection.documents), 0)
        collection.documents.extend([text for text in others if text not in taken][:room])
        return collection

    def _read(self, data: Any, reading: dict[str, Any]) -> None:
        if is_folder(data) and "train" in splits_of(data):
            self._add_collection(load_collection(data, "train", reading))
            return
        rows = _load_rows(data, reading, ANY_ROWS)
        if is_folder(data):
            warn(f"{data} has no train split, so only its documents are trained on")
        if not rows or isinstance(rows[0], Titled):
            self._add_documents(rows)
        else:
            self._add_collection(from_rows(rows))

    def _add_collection(self, given: Collection) -> None:
        places = {
            n: self._add(text, given.titles.get(n, "")) for n, text in enumerate(given.documents) if text
        }
        for text, gains, negatives in zip(given.queries, given.gains, given.negatives):
            relevant = dict.fromkeys(places[n] for n in gains if n in places)
            irrelevant = dict.fromkeys(places[n] for n in negatives if n in places)
            if text and relevant:  # a copy of a positive is no negative
                self.examples.append(
                    Query(text, (*relevant,), tuple(n for n in irrelevant if n not in relevant))
                )
        if skipped := len(given.queries) - len(self.examples):
            warn(f"skipped {skipped:,} of {len(given.queries):,} queries, which lack a text or a document")

    def _add_documents(self, documents: list[Titled]) -> None:
        for document in documents:
            if document.text:
                self._add(document.text, document.title)
        if empty := sum(not document.text for document in documents):
            warn(f"skipped {empty:,} of {len(documents):,} documents, which are empty")

    def _add(self, text: str, title: str) -> int:
        n = self._place.setdefault(text, len(self.documents))
        if n == len(self.documents):
            self.documents.append(text)
        if title:
            self._titles[n] = title
        return n


def _shuffled(items: list[Any]) -> list[Any]:
    """The same for every seed, so that runs can be compared."""
    return [items[n] for n in np.random.default_rng(0).permutation(len(items))]


def _split(queries: list[Query]) -> tuple[list[Query], list[Query]]:
    count = int(np.clip(len(queries) // 10, *HELD_OUT))
    queries = _shuffled(queries)
    return queries[:count], queries[count:]


def _load_rows(data: Any, reading: dict[str, Any], layouts: Sequence[str]) -> list[Any]:
    """Titled documents, Candidates or scored pairs."""
    if is_folder(data):
        refuse_flags(data, reading)
        return list(read_corpus(data).values())
    if is_file(data):
        with open_table(Source(data, **reading)) as table:
            return _table_rows(table, layouts)
    rows = listed_rows(data, reading)
    if rows and all(isinstance(row, Mapping) for row in rows):
        with table_of_dicts(rows, reading) as table:
            return _table_rows(table, layouts)
    if layouts != ANY_ROWS or all(isinstance(row, str) for row in rows):
        return [Titled("", "", text) for (text,) in load_examples(rows, ("text",), **reading)]
    is_scored = any(isinstance(row, tuple) and len(row) == 3 and isinstance(row[2], Number) for row in rows)
    return load_examples(rows, ("scored pair",) if is_scored else ("candidates",), **reading)


def _table_rows(table: Table, layouts: Sequence[str]) -> list[Any]:
    if not table.columns:
        raise table.source.error("there are no rows")
    flags = table.source.column
    if len(flags) in (2, 3):  # a third column may be a negative or a relevance, and its contents tell
        is_negative = len(flags) == 3 and not flagged(table.source, table.columns, flags[2]).is_scores()
        layouts = ("candidates",) if is_negative else ("pair", "scored pair")
    unheard = replace(table, notes=Notes(table.source))  # the guesses are told once, on reading
    layout, _ = find_columns(unheard, narrowest_first(layouts))
    if layout is not LAYOUTS["text"]:
        return list(examples_of(table, layouts))
    documents = list(titled_texts(table))
    may_be_pairs = layouts == ANY_ROWS and table.format == "txt" and not table.source.format
    if may_be_pairs and all("\t" in document.text for document in documents):
        raise table.source.error("every line holds a tab: pass --format tsv for pairs, or txt for documents")
    return documents
