"""Exact nearest neighbours, a block of scores at a time.

A matrix product is fast, but how it rounds a row depends on where the row stands, so equal rows would not
tie. Here it only picks the few rows that might be among the best. Those are scored again, all alike.
Q is the number of queries, N of rows in the corpus, K of neighbours, and D the width.
A score is higher for a nearer row: a cosine, a dot product, or minus a euclidean or manhattan distance.
"""

import numpy as np

from tinyct.errors import TinyctError

BLOCK = 2**21  # scores held at a time
QUERIES = 512  # the most in a block
ROWS = 2**16  # likewise, of the corpus


def nearest(
    queries: np.ndarray,
    corpus: np.ndarray,
    top: int,
    exclude: np.ndarray | None = None,
    similarity: str = "cosine",
    allowed: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and rows of each query's top-k neighbours, both (Q, K), best first, ties by row.

    Vectors are float32; for the cosine, of length 1 or 0.
    `exclude` (Q,) is a row that each query must not find, or -1. Where that leaves a query short of
    K = min(top, N) neighbours, its last has row -1 and score -inf.
    If there is a mask `allowed` (N,), only its rows are found, and they count as the N.
    """
    count = len(corpus) if allowed is None else int(np.count_nonzero(allowed))
    top = min(top, count)
    guaranteed = count if exclude is None else count - 1  # neighbours that every query has
    if exclude is None:
        exclude = np.full(len(queries), -1)
    scores = np.full((len(queries), top), -np.inf, np.float32)
    rows = np.full((len(queries), top), -1)
    for start in range(0, len(queries), QUERIES):
        batch = slice(start, start + QUERIES)
        _fill_top_k(scores[batch], rows[batch], queries[batch], corpus, exclude[batch], similarity, allowed)
    if (rows[:, :guaranteed] < 0).any():
        raise TinyctError("the vectors hold NaN or infinity")
    return scores, rows


def largest(scores: np.ndarray, top: int) -> np.ndarray:
    """Return the indices of the `top` largest scores, in rising order. Among equals, the first are taken."""
    if top >= len(scores):
        return np.arange(len(scores))
    # The K-th largest of a sample is no larger than the K-th largest of all, and leaves few to look at.
    sample = scores[:: 16 if len(scores) > 64 * top else 1]
    indices = np.flatnonzero(scores >= np.partition(sample, -top)[-top])
    values = scores[indices]
    kth = np.partition(values, -top)[-top]
    is_kept = values > kth
    is_kept[np.flatnonzero(values == kth)[: top - np.count_nonzero(is_kept)]] = True
    return indices[is_kept]


def pair_scores(a: np.ndarray, b: np.ndarray, similarity: str) -> np.ndarray:
    """Return the score of each a[n] with b[n], in float64, so float32 hides the order of the sum."""
    if similarity in ("cosine", "dot"):
        return np.einsum("nd,nd->n", a, b, dtype=np.float64)
    order = 1 if similarity == "manhattan" else 2
    distances = np.linalg.norm(a.astype(np.float64) - b, order, axis=1)
    return 0 - distances  # a bare minus would give equal vectors -0.0


def _fill_top_k(
    best: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    corpus: np.ndarray,
    exclude: np.ndarray,
    similarity: str,
    allowed: np.ndarray | None,
) -> None:
    """Fill `best` and `rows` (Q, K) in place with each query's top-k, a block of the corpus at a time."""
    top = best.shape[1]
    step = max(1, min(ROWS, BLOCK // len(queries)))
    if similarity == "manhattan":  # a block's differences from a query are held too
        step = max(1, min(step, BLOCK // corpus.shape[1]))
    for start in range(0, len(corpus), step):
        block = corpus[start : start + step]
        # Scoring all of a block costs less than copying out its allowed rows.
        is_allowed = np.ones(len(block), bool) if allowed is None else allowed[start : start + step]
        if not is_allowed.any():
            continue
        rough, slack = _rough_scores(queries, block, similarity)
        inside = np.flatnonzero((start <= exclude) & (exclude < start + len(block)))
        rough[inside, exclude[inside] - start] = np.nan  # passes no comparison
        is_candidate = rough >= best[:, -1:] - slack
        is_candidate &= is_allowed
        if np.count_nonzero(is_candidate) > 2 * best.size:  # too many: keep those near the block's K-th best
            allowed_scores = rough.compress(is_allowed, axis=1)
            kth_best = -np.partition(-allowed_scores, top - 1)[:, top - 1 : top]  # (Q, 1)
            is_candidate &= ~(rough < kth_best - slack)  # not >=, since kth_best may be NaN
        query, row = np.divmod(np.flatnonzero(is_candidate), len(block))
        if len(query):
            scores = _exact_scores(queries, query, block, row, similarity)
            _merge(best, rows, query, start + row, scores)


def _rough_scores(queries: np.ndarray, block: np.ndarray, similarity: str) -> tuple[np.ndarray, float]:
    """Return float32 scores (Q, rows of the block), and a slack of twice their worst rounding error."""
    rounding = (block.shape[1] + 2) * float(np.finfo(np.float32).eps)  # relative, of a sum of D terms
    if similarity == "cosine":
        return queries @ block.T, rounding
    if similarity == "manhattan":
        distances = np.stack([np.abs(block - query).sum(axis=1) for query in queries])
        return -distances, rounding * _largest(distances)
    query_squares = np.einsum("qd,qd->q", queries, queries)
    block_squares = np.einsum("nd,nd->n", block, block)
    longest_query = _largest(query_squares) ** 0.5
    longest_row = _largest(block_squares) ** 0.5
    if similarity == "dot":
        return queries @ block.T, rounding * longest_query * longest_row
    squares = query_squares[:, None] - 2 * queries @ block.T + block_squares  # |q - x|^2
    # An error e in a square moves its root by at most the root of e.
    return -np.sqrt(np.maximum(squares, 0)), 2 * rounding**0.5 * (longest_query + longest_row)


def _largest(x: np.ndarray) -> float:
    largest = float(x.max())
    if not np.isfinite(largest):
        raise TinyctError("the vectors hold NaN or infinity")
    return largest


def _exact_scores(a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray, similarity: str) -> np.ndarray:
    """Return the exact score of each pair a[i[n]], b[j[n]], a few pairs at a time to bound the memory."""
    step = max(1, BLOCK // 16 // a.shape[1])
    parts = (slice(start, start + step) for start in range(0, len(i), step))
    scores = [pair_scores(a[i[part]], b[j[part]], similarity) for part in parts]
    return np.concatenate(scores).astype(np.float32)


def _merge(best: np.ndarray, rows: np.ndarray, query: np.ndarray, row: np.ndarray, score: np.ndarray) -> None:
    """Merge candidates into the top-k. They are sorted by query and row, and follow all rows seen so far."""
    changed, first, which, counts = np.unique(
        query, return_index=True, return_inverse=True, return_counts=True
    )
    top = best.shape[1]
    padding = ((0, 0), (0, counts.max()))  # new columns, on the right
    all_scores = np.pad(best[changed], padding, constant_values=-np.inf)
    all_rows = np.pad(rows[changed], padding, constant_values=-1)
    slots = which, top + np.arange(len(query)) - first[which]
    all_scores[slots] = score
    all_rows[slots] = row
    order = np.argsort(-all_scores, axis=1, kind="stable")[:, :top]  # stable, so the earlier row wins a tie
    best[changed] = np.take_along_axis(all_scores, order, axis=1)
    rows[changed] = np.take_along_axis(all_rows, order, axis=1)
