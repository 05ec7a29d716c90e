"""Retrieval: among all the documents of a data set, does each query find its own?"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.data.rows import load_examples
from tinyct.errors import TinyctError, check_count, warn
from tinyct.models.encoder import Encoder
from tinyct.tasks.neighbours import nearest
from tinyct.tasks.vectors import DOCUMENT, QUERY, embed

Embed = Callable[[list[str]], np.ndarray]  # gives float32 vectors of unit length


def evaluate_retrieval(
    encoder: Encoder, data: Any, *, top: int = 10, progress: bool = False, **reading: Any
) -> dict[str, float]:
    """recall@1, recall@top, mrr@top and ndcg@top, from 0 to 100, and the numbers of queries and documents.

    `data` is a path or a list of (query, document) or of (query, document, relevance); above 0 is relevant.
    """
    top = check_count("top", top, 1)
    rows = load_examples(data, ("pair", "scored pair"), **reading)
    embed_queries = partial(embed, encoder, progress=progress, role=QUERY)
    embed_documents = partial(embed, encoder, progress=progress, role=DOCUMENT)
    with backend.threads(getattr(encoder, "threads", None)):
        return score_retrieval(rows, embed_queries, embed_documents, top)


def score_retrieval(
    rows: Sequence[tuple[Any, ...]], embed_queries: Embed, embed_documents: Embed, top: int = 10
) -> dict[str, float]:
    documents = {text: n for n, text in enumerate(dict.fromkeys(row[1] for row in rows))}
    relevant = _judgements(rows, documents)
    own = np.array([documents.get(query, -1) for query in relevant])
    _, found = nearest(embed_queries([*relevant]), embed_documents([*documents]), top, own)

    judged = [*relevant.values()]
    gains = np.array([[gain.get(n, 0.0) for n in ranking] for gain, ranking in zip(judged, found.tolist())])
    hits = gains > 0  # (Q, K)
    totals = np.array([len(gain) for gain in judged])  # (Q,)
    ranks = np.arange(1, found.shape[1] + 1)
    discounts = 1 / np.log2(1 + ranks)
    ideal = [sum(d * g for d, g in zip(discounts, sorted(gain.values(), reverse=True))) for gain in judged]
    scores = {
        "recall@1": hits[:, 0] / totals,
        f"recall@{top}": hits.sum(axis=1) / totals,
        f"mrr@{top}": (hits / ranks).max(axis=1),
        f"ndcg@{top}": gains @ discounts / ideal,
    }
    means = {name: 100 * float(values.mean()) for name, values in scores.items()}
    return means | {"queries": len(relevant), "documents": len(documents)}


def _judgements(rows: Sequence[tuple[Any, ...]], documents: dict[str, int]) -> dict[str, dict[int, float]]:
    """For each query that has any, the relevance of its relevant documents, by their numbers."""
    relevant: dict[str, dict[int, float]] = {}
    for query, document, *grade in rows:
        gain = grade[0] if grade else 1.0
        if gain > 0 and document != query:
            gains = relevant.setdefault(query, {})
            gains[documents[document]] = max(gain, gains.get(documents[document], 0))
    if not relevant:
        raise TinyctError("no query has a relevant document other than itself")
    if skipped := len({row[0] for row in rows}) - len(relevant):
        total = skipped + len(relevant)
        warn(
            f"skipped {skipped:,} of {total:,} queries, which have no relevant document other than themselves"
        )
    return relevant
