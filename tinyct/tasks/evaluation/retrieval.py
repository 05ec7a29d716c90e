"""Retrieval: among all the documents of a data set, does each query find its own?"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.data.flags import corpus_flags, first_flags
from tinyct.data.retrieval import RetrievalDataset
from tinyct.data.retrieval_files import from_rows, load_corpus, load_retrieval
from tinyct.errors import check_count
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import Matching
from tinyct.tasks.evaluation.metrics import ndcg, percentages
from tinyct.tasks.search.knn import nearest
from tinyct.tasks.search.rerank import fetch_depth, reranked

Embed = Callable[[list[str]], np.ndarray]  # gives float32 vectors, of unit length for the cosine


def evaluate_retrieval(
    encoder: Encoder,
    data: Any,
    *,
    top: int = 10,
    split: str | None = None,
    corpus: Any = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    rerank: CrossEncoder | None = None,
    rerank_depth: int | None = None,
    progress: bool = False,
    **reading: Any,
) -> dict[str, float]:
    """recall@1, recall@top, mrr@top and ndcg@top, from 0 to 100, and the numbers of queries and documents.

    `data` is a file or a list of (query, document) or of (query, document, relevance); above 0 is relevant.
    Or it is a BEIR folder, whose `split` is "test" by default. The documents of `corpus` are searched too.
    A cross-encoder `rerank` reorders the `rerank_depth` nearest documents of each query.
    """
    top = check_count("top", top, 1)
    depth = fetch_depth(top, rerank, rerank_depth)
    matching = Matching.of(encoder, query_prompt, document_prompt)
    dataset = load_retrieval(data, split, **first_flags(data, [corpus], reading))
    if corpus is not None:
        further = load_corpus(corpus, **corpus_flags(data, corpus, reading))
        dataset = dataset.with_documents(document.text for document in further)
    rankings = rank_documents(encoder, dataset, matching, depth, progress)
    if rerank is not None:
        _, rankings = reranked(rerank, dataset.queries, dataset.documents, rankings, top, progress)
    return _score(dataset, rankings, top)


def score_retrieval(
    rows: Sequence[tuple[Any, ...]], embed_queries: Embed, embed_documents: Embed, top: int = 10
) -> dict[str, float]:
    """The same for any way to make vectors, by the cosine."""
    dataset = from_rows(rows)
    return _score(dataset, _rank(dataset, embed_queries, embed_documents, top, "cosine"), top)


def rank_documents(
    encoder: Encoder, dataset: RetrievalDataset, matching: Matching, top: int, progress: bool
) -> list[list[int]]:
    """Each query's `top` documents, best first."""
    embed_queries = partial(matching.embed_queries, encoder, progress=progress)
    embed_documents = partial(matching.embed_documents, encoder, progress=progress)
    with backend.threads(encoder.threads):
        return _rank(dataset, embed_queries, embed_documents, top, matching.similarity)


def score_queries(dataset: RetrievalDataset, rankings: list[list[int]], top: int) -> dict[str, list[float]]:
    """Each measure, for each query."""
    scores = [_metrics(ranking, query.qrels, top) for ranking, query in zip(rankings, dataset.examples)]
    return {name: [score[name] for score in scores] for name in scores[0]}


def _rank(
    dataset: RetrievalDataset, embed_queries: Embed, embed_documents: Embed, top: int, similarity: str
) -> list[list[int]]:
    queries = embed_queries(dataset.queries)
    documents = embed_documents(dataset.documents)
    self_matches = np.array([query.self_match for query in dataset.examples])
    _, rankings = nearest(queries, documents, top, self_matches, similarity)
    return rankings.tolist()


def _score(dataset: RetrievalDataset, rankings: list[list[int]], top: int) -> dict[str, float]:
    means = percentages(score_queries(dataset, rankings, top))
    return means | {"queries": len(dataset.queries), "documents": len(dataset.documents)}


def _metrics(ranking: list[int], gains: dict[int, float], top: int) -> dict[str, float]:
    """Of one query. With no relevant document, all are 0."""
    found = [gains.get(document, 0.0) for document in ranking]
    ranks = [rank for rank, gain in enumerate(found, 1) if gain > 0]
    relevant = max(len(gains), 1)
    return {
        "recall@1": ranks.count(1) / relevant,
        f"recall@{top}": len(ranks) / relevant,
        f"mrr@{top}": 1 / ranks[0] if ranks else 0.0,
        f"ndcg@{top}": ndcg(found, gains.values(), top),
    }
