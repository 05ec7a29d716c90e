"""Queries, documents, and which answer which: from rows, or from a BEIR folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tinyct.data.rows import given_flags, is_file, load_examples
from tinyct.errors import TinyctError, warn
from tinyct.io.beir import Beir, read_beir
from tinyct.io.candidates import Candidates


class Collection(NamedTuple):
    """Documents go by their place in the list."""

    queries: list[str]
    documents: list[str]
    gains: list[dict[int, float]]  # for each query, the relevance of its relevant documents
    negatives: list[list[int]]  # for each query, the documents that are judged not to be relevant
    own: list[int]  # for each query, the document that is the query itself, or -1
    titles: Mapping[int, str] = {}  # of the documents that have one


def is_folder(data: Any) -> bool:
    return is_file(data) and os.path.isdir(os.path.expanduser(data))


def load_collection(data: Any, split: str | None = None, reading: Mapping[str, Any] = {}) -> Collection:
    """One with queries. Of a BEIR folder, the `split` is "test" by default."""
    if is_folder(data):
        refuse_flags(data, reading)
        return _from_beir(read_beir(data, "test" if split is None else split))
    if split is not None:
        raise TinyctError("--split chooses among a BEIR folder's qrels, and the data is no folder")
    return from_rows(load_examples(data, ("pair", "scored pair"), **reading))


def refuse_flags(folder: Any, reading: Mapping[str, Any]) -> None:
    if flags := given_flags(reading):
        raise TinyctError(f"--{flags[0]} says how to read a file, and {folder} is a folder")


def from_rows(rows: Sequence[tuple[Any, ...]]) -> Collection:
    """Equal texts are one query, or one document. A query with no relevant document is skipped."""
    place: dict[str, int] = {}
    grades_of: dict[str, dict[int, float]] = {}
    for row in rows:
        query = row[0]
        grades = grades_of.setdefault(query, {})
        for document, grade in _graded(row):
            n = place.setdefault(document, len(place))
            if document != query:
                grades[n] = max(grade, grades.get(n, grade))
    kept = {query: grades for query, grades in grades_of.items() if max(grades.values(), default=0) > 0}
    if not kept:
        raise TinyctError("no query has a relevant document other than itself")
    if skipped := len(grades_of) - len(kept):
        counts = f"{skipped:,} of {len(grades_of):,}"
        warn(f"skipped {counts} queries, which have no relevant document other than themselves")
    gains, negatives = _by_relevance(kept.values())
    return Collection(list(kept), list(place), gains, negatives, [place.get(query, -1) for query in kept])


def _graded(row: tuple[Any, ...]) -> list[tuple[str, float]]:
    if isinstance(row, Candidates):
        return [(text, 1.0) for text in row.positives] + [(text, 0.0) for text in row.negatives]
    _, document, *grade = row
    return [(document, grade[0] if grade else 1.0)]


def _by_relevance(grades: Iterable[dict[int, float]]) -> tuple[list[dict[int, float]], list[list[int]]]:
    gains = []
    negatives = []
    for of_query in grades:
        gains.append({n: grade for n, grade in of_query.items() if grade > 0})
        negatives.append([n for n, grade in of_query.items() if grade <= 0])
    return gains, negatives


def _from_beir(beir: Beir) -> Collection:
    """By the conventions of BEIR, and of trec_eval, which computes its scores."""
    ids = sorted(beir.documents, reverse=True)  # trec_eval gives a tie to the greater id
    place = {name: n for n, name in enumerate(ids)}
    graded = []
    own = []
    for query, grades in beir.qrels.items():
        # A document that the corpus lacks lies past its end.
        graded.append({place.setdefault(name, len(place)): grade for name, grade in grades.items()})
        # BEIR takes a document with the query's id for the query itself. If that document is judged
        # relevant, the two are only numbered alike.
        is_document = query in beir.documents and grades.get(query, 0) <= 0
        own.append(place[query] if is_document else -1)
    gains, negatives = _by_relevance(graded)
    if not any(gains):
        raise TinyctError("no query has a relevant document")
    if empty := gains.count({}):
        warn(f"{empty:,} of {len(gains):,} queries have no relevant document, and score 0")
    documents = [beir.documents[name] for name in ids]
    titles = {n: document.title for n, document in enumerate(documents) if document.title}
    return Collection(list(beir.queries.values()), [x.text for x in documents], gains, negatives, own, titles)
