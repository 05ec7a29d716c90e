"""Load a RetrievalDataset from rows or from a BEIR folder, to score on or to train on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tinyct.data.beir import Beir, Document, documents_of, is_beir, read_beir, read_corpus, splits_of
from tinyct.data.flags import corpus_flags
from tinyct.data.pseudo_queries import MAX_DOCUMENTS, make_pseudo_queries
from tinyct.data.retrieval import Query, RetrievalDataset
from tinyct.errors import TinyctError, warn
from tinyct.io.reader import EMPTY_TEXT, ContrastiveRow, Source, contrastive_rows, examples_of, open_examples
from tinyct.io.tables.columns import PAIR, TRIPLET, Schema, choose_columns
from tinyct.io.tables.source import FLAGS
from tinyct.io.tables.table import Column, Table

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
