"""Retrieve, then rerank: the encoder fetches a deeper list, and a cross-encoder puts it in order."""

from collections.abc import Sequence

import numpy as np

from tinyct.errors import TinyctError, check_count
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.tasks.search.ranking import Ranking
from tinyct.tasks.search.storage import Segment

DEPTH = 50  # documents that are reranked for each query, by default


def fetch_depth(top: int, rerank: CrossEncoder | None, depth: int | None) -> int:
    """Return how many documents the encoder fetches for each query, so that `top` are left in the end."""
    if rerank is None:
        if depth is not None:
            raise TinyctError("rerank_depth is given without a model to rerank with")
        return top
    if not isinstance(rerank, CrossEncoder):
        raise TinyctError(f"rerank takes a CrossEncoder, not {type(rerank).__name__}: see CrossEncoder.load")
    rerank.check_ranks()
    return max(top, DEPTH if depth is None else check_count("rerank_depth", depth, 1))


def reranked(
    rerank: CrossEncoder,
    queries: Sequence[str],
    segment: Segment,
    fetched: list[Ranking],
    top: int,
    progress: bool = False,
) -> list[Ranking]:
    """Return for each query the `top` best of the passages that were fetched for it."""
    texts = [[segment.passage(number) for number in passages] for _, passages in fetched]
    best = [order[:top] for order in rerank.rank_each(queries, texts, progress=progress)]
    return [
        Ranking(np.array([score for _, score in order]), passages[[n for n, _ in order]])
        for (_, passages), order in zip(fetched, best)
    ]
