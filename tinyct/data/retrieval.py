"""Queries, documents and qrels, as one data set that serves for training, splitting and scoring."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.beir import Beir, Document, documents_of, is_beir, read_beir, read_corpus, splits_of
from tinyct.data.examples import fingerprint
from tinyct.data.flags import corpus_flags
from tinyct.data.holdout import choose_held_out
from tinyct.data.overlap import leaking, words_of
from tinyct.data.pseudo_queries import MAX_DOCUMENTS, make_pseudo_queries
from tinyct.errors import TinyctError, warn
from tinyct.io.reader import EMPTY_TEXT, ContrastiveRow, Source, contrastive_rows, examples_of, open_examples
from tinyct.io.tables.columns import PAIR, TRIPLET, Schema, choose_columns
from tinyct.io.tables.source import FLAGS
from tinyct.io.tables.table import Column, Table

MIN_TO_HOLD_OUT = 200  # queries
HELD_OUT = 40, 300  # a tenth of the queries, within these bounds


class Query(NamedTuple):
    """A query and its judged documents, which are given by their positions in the data set's list."""

    text: str
    positives: tuple[int, ...]
    negatives: tuple[int, ...] = ()
    passage: str = ""  # a pseudo-query is matched with this, since its document would give it away
    grades: tuple[float, ...] = ()  # each positive's relevance, unless all are 1
    self_match: int = -1  # the document that is the query itself, which is left out of its ranking

    @property
    def is_pseudo(self) -> bool:
        return bool(self.passage)

    @property
    def qrels(self) -> dict[int, float]:
        """Return the relevance of each positive."""
        return dict(zip(self.positives, self.grades or itertools.repeat(1.0)))

    @classmethod
    def of(cls, text: str, judged: Mapping[int, float], self_match: int = -1) -> "Query":
        """Make a query from the relevance of each document that is judged. Above 0 is a positive."""
        positives = tuple(n for n, grade in judged.items() if grade > 0)
        negatives = tuple(n for n, grade in judged.items() if grade <= 0)
        grades = tuple(judged[n] for n in positives)
        return cls(text, positives, negatives, "", grades if set(grades) - {1} else (), self_match)

    def renumbered(self, position: Mapping[int, int]) -> "Query":
        """Return the query with its documents at new positions. Those that `position` lacks are dropped."""
        judged: dict[int, float] = {}
        for n, grade in [*self.qrels.items(), *((n, 0.0) for n in self.negatives)]:
            if n in position:  # of two copies of a document, the better grade counts
                judged[position[n]] = max(grade, judged.get(position[n], grade))
        return Query.of(self.text, judged)._replace(passage=self.passage)


@dataclass(frozen=True)
class RetrievalDataset:
    examples: list[Query]
    documents: list[str]
    titles: dict[int, str] = field(default_factory=dict)  # of the documents that have one

    min_examples = 2

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def queries(self) -> list[str]:
        return [query.text for query in self.examples]

    @property
    def fingerprint(self) -> str:
        return f"{fingerprint([query[:4] for query in self.examples])} on {fingerprint(self.documents)}"

    @property
    def grades_fingerprint(self) -> str:
        return fingerprint([query.grades for query in self.examples])

    def inputs(self) -> Iterator[str]:
        return itertools.chain(self.queries, self.documents)

    def with_documents(self, texts: Iterable[str], most: int | None = None) -> "RetrievalDataset":
        """Add documents to search, until there are `most`. A copy of a text that is here is left out."""
        documents = list(self.documents)
        if most is None or len(documents) < most:
            present = set(map(words_of, self.inputs()))
            new_texts = (text for text in dict.fromkeys(texts) if text and words_of(text) not in present)
            documents += itertools.islice(new_texts, None if most is None else most - len(documents))
        # A judged document that a BEIR corpus lacks stands past the end of the list, and must stay there.
        shift = len(documents) - len(self.documents)
        examples = []
        for query in self.examples:
            positives = tuple(n + shift if n >= len(self.documents) else n for n in query.positives)
            examples.append(query._replace(positives=positives))
        return replace(self, examples=examples, documents=documents)

    def without(self, held_out: Iterable[str]) -> "RetrievalDataset":
        """Return the queries and documents that are not held out, and that overlap nothing that is."""
        leaks = leaking(held_out, self.inputs())
        leaking_documents = {n for n, text in enumerate(self.documents) if text in leaks}
        staying: list[Query] = []
        leaving: list[Query] = []
        for query in self.examples:
            if query.text in leaks or leaking_documents.issuperset(query.positives):
                leaving.append(query)
            else:
                staying.append(query)
        # A document that came only with a query that leaves would still be mined, so it leaves too.
        gone = leaking_documents | (_judged(leaving) - _judged(staying))
        kept = [n for n in range(len(self.documents)) if n not in gone]
        position = {n: new for new, n in enumerate(kept)}
        examples = [query.renumbered(position) for query in staying]
        return RetrievalDataset([x for x in examples if x.positives], [self.documents[n] for n in kept])

    def split(self) -> "tuple[RetrievalDataset, RetrievalDataset] | None":
        """Return a data set to train on and one to hold out; or None, if there are too few queries."""
        queries = [query for query in self.examples if not query.passage]
        if len(queries) < MIN_TO_HOLD_OUT:  # then take one pseudo-query of each document
            queries = list({x.positives: x for x in shuffled(self.examples) if x.passage}.values())
        if len(queries) < MIN_TO_HOLD_OUT:
            return None
        rows = [(query.text, *(self.documents[n] for n in query.positives)) for query in queries]
        quota = int(np.clip(len(rows) // 10, *HELD_OUT))
        chosen = choose_held_out(rows, [None] * len(rows), {None: quota})
        if not chosen:
            return None
        training = self.without(text for n in chosen for text in rows[n])
        return training, self._held_out_dataset([queries[n] for n in chosen])

    def _held_out_dataset(self, queries: list[Query]) -> "RetrievalDataset":
        if queries[0].passage:
            examples = [Query(x.text, (n,), (), x.passage) for n, x in enumerate(queries)]
            return RetrievalDataset(examples, [query.passage for query in queries])
        kept = sorted(_judged(queries))
        position = {n: new for new, n in enumerate(kept)}
        documents = [self.documents[n] for n in kept]
        by_text = {text: n for n, text in enumerate(documents)}
        examples = [x.renumbered(position)._replace(self_match=by_text.get(x.text, -1)) for x in queries]
        return RetrievalDataset(examples, documents)

    def passages(self) -> list[str]:
        """Return each document as a pseudo-query would meet it: as a passage, if it has one."""
        passage_of = {query.positives[0]: query.passage for query in self.examples if query.passage}
        return [passage_of.get(n, text) for n, text in enumerate(self.documents)]


def _judged(queries: Iterable[Query]) -> set[int]:
    return {n for query in queries if not query.passage for n in query.positives + query.negatives}


def shuffled(items: Sequence[Any]) -> list[Any]:
    """Return the items in an order that is the same for every seed, so that runs can be compared."""
    return [items[n] for n in np.random.default_rng(0).permutation(len(items))]


LAYOUTS = "candidates", "graded pair"
FEW_QUERIES = 500  # with fewer, pseudo-queries are added by default


def load_retrieval(data: Any, split: str | None = None, **read_options: Any) -> RetrievalDataset:
    """Load queries to score. For a BEIR folder, the `split` is "test" by default."""
    source = Source(data, **read_options)
    if is_beir(data):
        return _from_beir(read_beir(data, "test" if split is None else split, _folder_encoding(source)))
    if split is not None:
        raise TinyctError("--split chooses among a BEIR folder's qrels, and the data is no folder")
    with open_examples(source, LAYOUTS) as table:
        return from_table(table, *choose_columns(table, LAYOUTS))


def load_corpus(data: Any, **read_options: Any) -> list[Document]:
    source = Source(data, **read_options)
    if is_beir(data):
        return list(read_corpus(data, _folder_encoding(source)).values())
    with open_examples(source, ["text"]) as table:
        _, (column,) = choose_columns(table, ["text"])
        return list(documents_of(table, column))


def load_for_training(data: Any, corpus: Any, pseudo: bool | None, **read_options: Any) -> RetrievalDataset:
    """Load distinct documents, and queries that each have a positive. `pseudo` adds pseudo-queries."""
    extra = [] if corpus is None else load_corpus(corpus, **corpus_flags(data, corpus, read_options))
    given = RetrievalDataset([], [])
    if is_beir(data) and "train" in splits_of(data):
        given = load_retrieval(data, "train", **read_options)
    elif is_beir(data):
        extra = load_corpus(data, **read_options) + extra
        warn(f"{data} has no train split, so only its documents are trained on")
    else:
        with open_examples(Source(data, **read_options), ("text", *LAYOUTS)) as table:
            schema, columns = choose_columns(table, ("text", *LAYOUTS))
            if schema.texts > 1:
                given = from_table(table, schema, columns)
            else:
                extra = list(documents_of(table, columns[0])) + extra
    dataset = _merged(given, extra)
    if pseudo or (pseudo is None and len(dataset) < FEW_QUERIES):
        dataset = _with_pseudo_queries(dataset)
    if len(dataset) < 2 or len(dataset.documents) < 2:
        raise TinyctError("retrieval needs at least two queries and two documents")
    return dataset


def _merged(given: RetrievalDataset, extra: list[Document]) -> RetrievalDataset:
    """Make equal documents one, and drop the empty ones."""
    judged = [Document("", given.titles.get(n, ""), text) for n, text in enumerate(given.documents)]
    texts = dict.fromkeys(document.text for document in judged + extra if document.text.strip())
    position = {text: n for n, text in enumerate(texts)}
    titles = {position[x.text]: x.title for x in judged + extra if x.title and x.text in position}
    moved = {n: position[text] for n, text in enumerate(given.documents) if text in position}
    queries = [query.renumbered(moved) for query in given.examples if query.text]
    queries = [query for query in queries if query.positives]
    if skipped := len(given) - len(queries):
        warn(f"skipped {skipped:,} of {len(given):,} queries, which lack a text or a document")
    if empty := len([document for document in extra if document.text not in position]):
        warn(f"skipped {empty:,} of {len(extra):,} documents, which are empty")
    return RetrievalDataset(queries, list(texts), titles)


def _with_pseudo_queries(dataset: RetrievalDataset) -> RetrievalDataset:
    triples = make_pseudo_queries(dataset.documents, dataset.titles)
    pseudo = [Query(text, (n,), (), passage) for n, text, passage in triples]
    if not dataset.examples and not pseudo:
        raise TinyctError(
            "the data has no queries, and none can be made up, since no document has a title or two "
            "sentences: give pairs, naming their two columns with --column if need be; or train simcse"
        )
    unused = len(dataset.documents) - len({query.positives for query in pseudo})
    if unused and not dataset.examples:
        warn(
            f"{unused:,} of {len(dataset.documents):,} documents give no query: that takes a title or two "
            f"sentences, and at most {MAX_DOCUMENTS:,} are used"
        )
    return replace(dataset, examples=dataset.examples + pseudo)


def _folder_encoding(source: Source) -> str | None:
    given = [flag for flag in FLAGS if flag != "encoding" and getattr(source, flag) not in (None, ())]
    if given and not source.inherited:
        raise TinyctError(f"--{given[0]} says how to read a file, and {source.name} is a folder")
    return source.encoding


def from_table(table: Table, schema: Schema, columns: list[Column]) -> RetrievalDataset:
    if schema not in (PAIR, TRIPLET):
        return from_rows(list(examples_of(table, schema, columns)))
    rows = []
    distractors: list[str] = []  # documents in rows that have no query, which are still searched
    for line, row in contrastive_rows(table, schema, columns):
        if row.anchor.strip() and row.positives:
            rows.append(row)
        elif row.positives:
            distractors += row.positives + row.negatives
        else:
            table.source.skip(EMPTY_TEXT, line)
    return from_rows(rows, distractors)


def from_rows(rows: Sequence[tuple[Any, ...]], distractors: Iterable[str] = ()) -> RetrievalDataset:
    """Build the data set, merging equal texts. A query with no relevant document is skipped."""
    position: dict[str, int] = {}
    qrels: dict[str, dict[int, float]] = {}
    for row in rows:
        grades = qrels.setdefault(row[0], {})
        for document, grade in _graded(row):
            n = position.setdefault(document, len(position))
            if document != row[0]:
                grades[n] = max(grade, grades.get(n, grade))
    for document in distractors:
        position.setdefault(document, len(position))
    queries = [Query.of(text, grades, position.get(text, -1)) for text, grades in qrels.items()]
    kept = [query for query in queries if query.positives]
    if not kept:
        raise TinyctError("no query has a relevant document other than itself")
    if skipped := len(queries) - len(kept):
        counts = f"{skipped:,} of {len(queries):,}"
        warn(f"skipped {counts} queries, which have no relevant document other than themselves")
    return RetrievalDataset(kept, list(position))


def _graded(row: tuple[Any, ...]) -> list[tuple[str, float]]:
    if isinstance(row, ContrastiveRow):
        return [(text, 1.0) for text in row.positives] + [(text, 0.0) for text in row.negatives]
    _, document, *grade = row
    return [(document, grade[0] if grade else 1.0)]


def _from_beir(beir: Beir) -> RetrievalDataset:
    """Build the data set by the conventions of BEIR, and of trec_eval, which computes its scores."""
    ids = sorted(beir.documents, reverse=True)  # trec_eval gives a tie to the greater id
    position = {name: n for n, name in enumerate(ids)}
    queries = []
    for name, grades in beir.qrels.items():
        # A document that the corpus lacks lies past its end.
        judged = {position.setdefault(document, len(position)): grade for document, grade in grades.items()}
        # BEIR takes a document with the query's id for the query itself. If that document is judged
        # relevant, the two are only numbered alike.
        is_document = name in beir.documents and grades.get(name, 0) <= 0
        queries.append(Query.of(beir.queries[name], judged, position[name] if is_document else -1))
    empty = len([query for query in queries if not query.positives])
    if empty == len(queries):
        raise TinyctError("no query has a relevant document")
    if empty:
        warn(f"{empty:,} of {len(queries):,} queries have no relevant document, and score 0")
    documents = [beir.documents[name] for name in ids]
    titles = {n: document.title for n, document in enumerate(documents) if document.title}
    return RetrievalDataset(queries, [document.text for document in documents], titles)
