"""Retrieval: among all the documents of a data set, does each query find its own?"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tinyct import backend
from tinyct.data.rows import given_flags, is_file, load_examples
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.beir import Beir, read_beir
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.tasks.neighbours import nearest
from tinyct.tasks.reranking import fetch_depth, reranked
from tinyct.tasks.vectors import Matching

Embed = Callable[[list[str]], np.ndarray]  # gives float32 vectors, of unit length for the cosine


class Collection(NamedTuple):
    """A test collection. Documents go by their place in the list."""

    queries: list[str]
    documents: list[str]
    gains: list[dict[int, float]]  # for each query, the relevance of its relevant documents
    own: list[int]  # for each query, the document that is the query itself, or -1


def evaluate_retrieval(
    encoder: Encoder,
    data: Any,
    *,
    top: int = 10,
    split: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    rerank: CrossEncoder | None = None,
    rerank_depth: int | None = None,
    progress: bool = False,
    **reading: Any,
) -> dict[str, float]:
    """recall@1, recall@top, mrr@top and ndcg@top, from 0 to 100, and the numbers of queries and documents.

    `data` is a file or a list of (query, document) or of (query, document, relevance); above 0 is relevant.
    Or it is a BEIR folder, whose `split` is "test" by default.
    A cross-encoder `rerank` reorders the `rerank_depth` nearest documents of each query.
    """
    top = check_count("top", top, 1)
    depth = fetch_depth(top, rerank, rerank_depth)
    matching = Matching.of(encoder, query_prompt, document_prompt)
    collection = _load_collection(data, split, reading)
    embed_queries = partial(matching.embed_queries, encoder, progress=progress)
    embed_documents = partial(matching.embed_documents, encoder, progress=progress)
    with backend.threads(encoder.threads):
        rankings = _rank(collection, embed_queries, embed_documents, depth, matching.similarity)
    if rerank is not None:
        _, rankings = reranked(rerank, collection.queries, collection.documents, rankings, top, progress)
    return _score(collection, rankings, top)


def score_retrieval(
    rows: Sequence[tuple[Any, ...]], embed_queries: Embed, embed_documents: Embed, top: int = 10
) -> dict[str, float]:
    """The same for any way to make vectors, by the cosine."""
    collection = _from_rows(rows)
    return _score(collection, _rank(collection, embed_queries, embed_documents, top, "cosine"), top)


def _rank(
    collection: Collection, embed_queries: Embed, embed_documents: Embed, top: int, similarity: str
) -> list[list[int]]:
    queries = embed_queries(collection.queries)
    documents = embed_documents(collection.documents)
    _, rankings = nearest(queries, documents, top, np.array(collection.own), similarity)
    return rankings.tolist()


def _score(collection: Collection, rankings: list[list[int]], top: int) -> dict[str, float]:
    scores = [_metrics(ranking, gains, top) for ranking, gains in zip(rankings, collection.gains)]
    means = {name: 100 * float(np.mean([score[name] for score in scores])) for name in scores[0]}
    return means | {"queries": len(collection.queries), "documents": len(collection.documents)}


def _metrics(ranking: list[int], gains: dict[int, float], top: int) -> dict[str, float]:
    """Of one query. With no relevant document, all are 0."""
    found = [gains.get(document, 0.0) for document in ranking]
    ranks = [rank for rank, gain in enumerate(found, 1) if gain > 0]
    ideal = sorted(gains.values(), reverse=True)[:top]
    relevant = max(len(gains), 1)
    return {
        "recall@1": ranks.count(1) / relevant,
        f"recall@{top}": len(ranks) / relevant,
        f"mrr@{top}": 1 / ranks[0] if ranks else 0.0,
        f"ndcg@{top}": _dcg(found) / _dcg(ideal) if ranks else 0.0,
    }


def _dcg(gains: list[float]) -> float:
    """Discounted cumulative gain."""
    ranks = np.arange(1, len(gains) + 1)
    return float(np.sum(gains / np.log2(1 + ranks)))


def _load_collection(data: Any, split: str | None, reading: dict[str, Any]) -> Collection:
    if is_file(data) and os.path.isdir(os.path.expanduser(data)):
        if flags := given_flags(reading):
            raise TinyctError(f"--{flags[0]} says how to read a file, and {data} is a folder")
        return _from_beir(read_beir(data, "test" if split is None else split))
    if split is not None:
        raise TinyctError("--split chooses among a BEIR folder's qrels, and the data is no folder")
    return _from_rows(load_examples(data, ("pair", "scored pair"), **reading))


def _from_rows(rows: Sequence[tuple[Any, ...]]) -> Collection:
    """Equal texts are one query, or one document. A query with no relevant document is skipped."""
    documents = list(dict.fromkeys(row[1] for row in rows))
    place = {text: n for n, text in enumerate(documents)}
    gains_of: dict[str, dict[int, float]] = {}
    for query, document, *grade in rows:
        gain = grade[0] if grade else 1.0
        if gain > 0 and document != query:
            gains = gains_of.setdefault(query, {})
            gains[place[document]] = max(gain, gains.get(place[document], 0))
    if not gains_of:
        raise TinyctError("no query has a relevant document other than itself")
    total = len({row[0] for row in rows})
    if skipped := total - len(gains_of):
        warn(
            f"skipped {skipped:,} of {total:,} queries, which have no relevant document other than themselves"
        )
    own = [place.get(query, -1) for query in gains_of]
    return Collection(list(gains_of), documents, list(gains_of.values()), own)


def _from_beir(beir: Beir) -> Collection:
    """By the conventions of BEIR, and of trec_eval, which computes its scores."""
    ids = sorted(beir.documents, reverse=True)  # trec_eval gives a tie to the greater id
    place = {name: n for n, name in enumerate(ids)}
    gains = []
    own = []
    for query, grades in beir.qrels.items():
        relevant = {name: grade for name, grade in grades.items() if grade > 0}
        for name in relevant:
            place.setdefault(name, len(place))  # one that the corpus lacks lies past its end
        gains.append({place[name]: grade for name, grade in relevant.items()})
        # BEIR takes a document with the query's id for the query itself. If that document is judged
        # relevant, the two are only numbered alike.
        is_document = query in beir.documents and query not in relevant
        own.append(place[query] if is_document else -1)
    if not any(gains):
        raise TinyctError("no query has a relevant document")
    if empty := gains.count({}):
        warn(f"{empty:,} of {len(gains):,} queries have no relevant document, and score 0")
    return Collection(list(beir.queries.values()), [beir.documents[name] for name in ids], gains, own)
