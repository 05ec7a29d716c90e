"""Read a BEIR folder (Thakur et al. 2021, arXiv:2104.08663) of documents, queries and qrels.

    corpus.jsonl       {"_id": ..., "title": ..., "text": ...}
    queries.jsonl      {"_id": ..., "text": ...}
    qrels/SPLIT.tsv    a query's id, a document's id and a relevance; or TREC's four columns; or .jsonl

Each file may be gzipped. An id is a string: "01" is not "1".
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tinyct.errors import TinyctError, warn
from tinyct.io.reader import Source, examples_of, read_inputs
from tinyct.io.tables.columns import SCHEMAS, choose_columns
from tinyct.io.tables.opening import open_rows, open_table, table_of
from tinyct.io.tables.source import is_folder, parquet_shards
from tinyct.io.tables.table import Column, Table

QRELS_SUFFIXES = (".tsv", ".tsv.gz", ".jsonl", ".jsonl.gz")
QRELS_NAMES = (
    ("queryid", "qid", "query", "topic", "topicid", "questionid"),
    ("corpusid", "docid", "documentid", "docno", "did", "pid", "passageid", "doc", "document"),
    ("score", "relevance", "rel", "label", "grade", "rating", "relevant"),
)


class Document(NamedTuple):
    id: str
    title: str  # or ""
    text: str  # as it is searched: in BEIR's layout, it starts with the title


class Beir(NamedTuple):
    documents: dict[str, Document]  # by id
    queries: dict[str, str]  # by id; only those that the split judges
    qrels: dict[str, dict[str, float]]  # for each of those queries, a relevance by document id


def is_beir(data: Any) -> bool:
    return is_folder(data) and not parquet_shards(data)


def read_beir(path: str | os.PathLike[str], split: str = "test", encoding: str | None = None) -> Beir:
    folder = Path(os.path.expanduser(path))
    corpus_file = _find(folder, "corpus.jsonl")
    queries_file = _find(folder, "queries.jsonl")
    splits = splits_of(folder)
    if splits and split not in splits:
        raise TinyctError(f"{folder} has no split {split!r}: give --split one of {', '.join(splits)}")
    qrels_file = splits.get(split) or _find(folder, f"qrels/{split}.tsv")

    qrels = _read_qrels(Source(qrels_file, encoding=encoding))
    queries = _by_id(queries_file, read_inputs(Source(queries_file, ("_id", "text"), encoding=encoding), 2))
    documents = read_corpus(folder, encoding)

    judged = {document for grades in qrels.values() for document in grades}
    _check_known(qrels_file, set(qrels), queries, queries_file, "those queries are skipped")
    _check_known(qrels_file, judged, documents, corpus_file, "those documents count as never found")
    qrels = {query: grades for query, grades in qrels.items() if query in queries}
    return Beir(documents, {query: queries[query] for query in qrels}, qrels)


def read_corpus(path: str | os.PathLike[str], encoding: str | None = None) -> dict[str, Document]:
    file = _find(Path(os.path.expanduser(path)), "corpus.jsonl")
    with open_table(Source(file, encoding=encoding)) as table:
        _, (column,) = choose_columns(table, ["text"])
        return _by_id(file, ((doc.id, doc) for doc in documents_of(table, column, table.find("_id"))))


def documents_of(table: Table, texts: Column, ids: Column | None = None) -> Iterator[Document]:
    titles = [column for column in table.columns if column.key == "title" and column is not texts]
    for row in table.rows:
        title = " ".join(table.texts(row, titles[:1]))
        yield Document(table.text(row, ids) if ids else "", title, *table.inputs(row, [texts]))


def splits_of(path: str | os.PathLike[str]) -> dict[str, Path]:
    """Return each split's qrels file. Of two for one split, the earlier of QRELS_SUFFIXES wins."""
    splits: dict[str, Path] = {}
    for suffix in QRELS_SUFFIXES:
        for file in Path(os.path.expanduser(path)).glob(f"qrels/*{suffix}"):
            splits.setdefault(file.name.removesuffix(suffix), file)
    return dict(sorted(splits.items()))


def _find(folder: Path, name: str) -> Path:
    for file in (folder / name, folder / f"{name}.gz"):
        if os.path.isfile(file):
            return file
    raise TinyctError(f"{folder} is not a BEIR folder: it has no {name} or {name}.gz")


def _by_id(file: Path, rows: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    texts = {}
    repeated = []
    for number, (name, text) in enumerate(rows, 1):
        if not name:
            raise TinyctError(f"{file}: record {number} has no _id")
        if name in texts:
            repeated.append(name)
        texts[name] = text
    if repeated:
        warn(f"{file}: an _id is repeated, such as {repeated[0]!r:.40}; its last record is used")
    return texts


def _read_qrels(source: Source) -> dict[str, dict[str, float]]:
    qrels: dict[str, dict[str, float]] = {}
    regraded = []
    if source.extension == "tsv":
        source = replace(source, format="csv")  # so that it may have any delimiter
    with open_rows(source) as (source, rows):
        if source.format == "csv":  # TREC's files have any white space between their cells
            rows = (row if len(row.cells) in (3, 4) else row._replace(cells=row.text.split()) for row in rows)
        table = table_of(source, rows)
        for query, document, grade in examples_of(table, SCHEMAS["scored pair"], _qrels_columns(table)):
            grades = qrels.setdefault(query, {})
            if grades.get(document, grade) != grade:
                regraded.append((query, document))
            grades[document] = grade
    if regraded:
        warn(f"{source.name}: a pair has two relevances, such as {regraded[0]!r:.80}; the last is used")
    return qrels


def _qrels_columns(table: Table) -> list[Column]:
    """Return the columns of the query's id, the document's id and the relevance: by name, or by order."""
    columns = [column for column in table.columns if column.values]
    if not columns:
        raise table.source.error("there are no rows")
    if table.has_header:
        named = [[column for column in columns if column.key in names] for names in QRELS_NAMES]
        if all(len(found) == 1 for found in named):
            return [column for (column,) in named]
    elif len(columns) == 3:
        return columns
    elif len(columns) == 4:  # TREC's second column, the iteration, is not used
        return [columns[0], *columns[2:]]
    raise table.source.error(
        "qrels are query-id, corpus-id and score, in that order or under those names; "
        f"or TREC's four columns. These are {', '.join(map(str, columns[:20]))}"
    )


def _check_known(qrels_file: Path, named: set[str], texts: dict[str, Any], file: Path, outcome: str) -> None:
    unknown = named - texts.keys()
    if not unknown:
        return
    problem = f"{qrels_file}: {file.name} lacks {len(unknown):,} of the {len(named):,} ids that are judged"
    problem += f", such as {min(unknown)!r:.40}"
    if unknown == named:
        raise TinyctError(problem)
    warn(f"{problem}; {outcome}")
