"""The row-wise log-sum-exp of scale * a (N, D) @ b (M, D)ᵀ, a tile at a time. Saves only the result (N,).

BLAS makes each tile of scores, and one pass masks and exponentiates it while it is in the cache.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Integers, OutMatrix, OutVector, Vector

TILE = 512


@jit.kernel
def _accumulate(
    scores: OutMatrix, group_a: Integers, group_b: Integers, peak: OutVector, total: OutVector
) -> None:
    """Keep each row's sum of exp(score - peak), rescaling it whenever the peak rises."""
    for i in range(len(scores)):
        row, group = scores[i], group_a[i]
        for j in range(len(row)):
            row[j] = F(-np.inf) if group_b[j] == group else row[j]
        top = max(peak[i], jit.largest(row))
        for j in range(len(row)):
            row[j] = jit.exp(row[j] - top)
        total[i], peak[i] = total[i] * jit.exp(peak[i] - top) + jit.total(row), top


@jit.kernel
def _weigh(
    scores: OutMatrix, group_a: Integers, group_b: Integers, y: Vector, dy: Vector, scale: Float
) -> None:
    """Scores to the gradient of the products: each row's softmax, times its dy and the scale."""
    for i in range(len(scores)):
        row, group, shift, factor = scores[i], group_a[i], y[i], dy[i] * scale
        for j in range(len(row)):
            weight = jit.exp(row[j] - shift) * factor
            row[j] = F(0) if group_b[j] == group else weight


def similarity_logsumexp(a: np.ndarray, b: np.ndarray, *, scale: float, groups: Any) -> Any:
    if not jit.serves(a, b):
        return None
    group_a, group_b = map(jit.integers, groups)
    parts = pool.parts(len(a), len(a) * b.size / 30)

    def tiles(part: slice) -> Iterator[tuple[slice, slice, np.ndarray]]:
        for start in range(part.start, part.stop, TILE):
            i = slice(start, min(start + TILE, part.stop))
            scaled = a[i] * F(scale)
            for j in (slice(column, column + TILE) for column in range(0, len(b), TILE)):
                yield i, j, np.ascontiguousarray(scaled @ b[j].T)

    def forward(part: slice) -> None:
        for i, j, scores in tiles(part):
            _accumulate(scores, group_a[i], group_b[j], peak[i], total[i])

    peak, total = np.full(len(a), -1e30, F), np.zeros(len(a), F)
    pool.run(forward, parts)
    with np.errstate(divide="ignore"):
        y = peak + np.log(total)

    def backward(dy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dy, da = np.ascontiguousarray(dy, F), np.zeros(a.shape, F)

        def share_of_db(part: slice) -> np.ndarray:
            db = np.zeros(b.shape, F)
            for i, j, scores in tiles(part):
                _weigh(scores, group_a[i], group_b[j], y[i], dy[i], scale)
                da[i] += scores @ b[j]
                db[j] += scores.T @ a[i]
            return db

        first, *others = pool.run(share_of_db, parts)
        return da, sum(others, first)

    return y, backward
