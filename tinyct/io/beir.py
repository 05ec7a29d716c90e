"""A BEIR folder (Thakur et al. 2021, arXiv:2104.08663): documents, queries, and which answer which.

    corpus.jsonl       {"_id": ..., "title": ..., "text": ...}
    queries.jsonl      {"_id": ..., "text": ...}
    qrels/SPLIT.tsv    a query's id, a document's id and a relevance

Each file may be gzipped. An id is a string: "01" is not "1".
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tinyct.errors import TinyctError, warn
from tinyct.io.opening import open_table
from tinyct.io.reader import Source, read_examples, read_inputs
from tinyct.io.titled import Titled, titled_texts


class Beir(NamedTuple):
    documents: dict[str, Titled]  # by id
    queries: dict[str, str]  # by id; only those that the split judges
    qrels: dict[str, dict[str, float]]  # for each of those queries, a relevance by document id


def read_beir(path: str | os.PathLike[str], split: str = "test") -> Beir:
    folder = Path(path).expanduser()
    corpus_file = _find(folder, "corpus.jsonl")
    queries_file = _find(folder, "queries.jsonl")
    qrels_file = _find_split(folder, split)

    qrels = _read_qrels(qrels_file)
    queries = _by_id(queries_file, read_inputs(Source(queries_file, ("_id", "text")), 2))
    documents = _read_documents(corpus_file)

    judged = {document for grades in qrels.values() for document in grades}
    _check_known(qrels_file, set(qrels), queries, queries_file, "those queries are skipped")
    _check_known(qrels_file, judged, documents, corpus_file, "those documents count as never found")
    qrels = {query: grades for query, grades in qrels.items() if query in queries}
    return Beir(documents, {query: queries[query] for query in qrels}, qrels)


def read_corpus(path: str | os.PathLike[str]) -> dict[str, Titled]:
    return _read_documents(_find(Path(path).expanduser(), "corpus.jsonl"))


def splits_of(path: str | os.PathLike[str]) -> list[str]:
    folder = Path(path).expanduser()
    files = [*folder.glob("qrels/*.tsv"), *folder.glob("qrels/*.tsv.gz")]
    return sorted({file.name.rpartition(".tsv")[0] for file in files})


def _read_documents(file: Path) -> dict[str, Titled]:
    with open_table(Source(file)) as table:
        return _by_id(file, ((document.id, document) for document in titled_texts(table, "_id")))


def _find(folder: Path, name: str) -> Path:
    for file in (folder / name, folder / f"{name}.gz"):
        if os.path.isfile(file):
            return file
    raise TinyctError(f"{folder} is not a BEIR folder: it has no {name} or {name}.gz")


def _find_split(folder: Path, split: str) -> Path:
    splits = splits_of(folder)
    if splits and split not in splits:
        raise TinyctError(f"{folder} has no split {split!r}: give --split one of {', '.join(splits)}")
    return _find(folder, f"qrels/{split}.tsv")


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


def _read_qrels(file: Path) -> dict[str, dict[str, float]]:
    qrels: dict[str, dict[str, float]] = {}
    regraded = []
    for query, document, grade in read_examples(Source(file, ("1", "2", "3")), ["scored pair"]):
        grades = qrels.setdefault(query, {})
        if grades.get(document, grade) != grade:
            regraded.append((query, document))
        grades[document] = grade
    if regraded:
        warn(f"{file}: a pair has two relevances, such as {regraded[0]!r:.80}; the last is used")
    return qrels


def _check_known(qrels_file: Path, named: set[str], texts: dict[str, Any], file: Path, outcome: str) -> None:
    unknown = named - texts.keys()
    if not unknown:
        return
    problem = f"{qrels_file}: {file.name} lacks {len(unknown):,} of the {len(named):,} ids that are judged"
    problem += f", such as {min(unknown)!r:.40}"
    if unknown == named:
        raise TinyctError(problem)
    warn(f"{problem}; {outcome}")
