"""Retrieve, then rerank: the encoder fetches a deeper list, and a cross-encoder puts it in order."""

from collections.abc import Sequence

from tinyct.errors import TinyctError, check_count
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.tasks.search.storage import StringArray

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
    documents: Sequence[str] | StringArray,
    fetched: list[list[int]],
    top: int,
    progress: bool = False,
) -> tuple[list[list[float]], list[list[int]]]:
    """Return, for each query, the scores and positions of the `top` best documents fetched for it."""
    fetched = [[n for n in positions if n >= 0] for positions in fetched]  # -1 pads a short list
    texts = [[documents[position] for position in positions] for positions in fetched]
    rankings = rerank.rank_each(queries, texts, progress=progress)
    scores = [[score for _, score in ranking[:top]] for ranking in rankings]
    best = [[positions[n] for n, _ in ranking[:top]] for positions, ranking in zip(fetched, rankings)]
    return scores, best
