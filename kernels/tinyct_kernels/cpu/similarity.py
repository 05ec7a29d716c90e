"""The row-wise log-sum-exp of scale * a (N, D) @ b (M, D)ᵀ, a tile at a time. Saves only the result (N,).

BLAS makes each tile of scores, and one pass masks and exponentiates it while it is in the cache.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Integers, OutMatrix, OutVector, Vector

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
def _weigh(scores: OutMatrix, group_a: Integers, group_b: Integers, y: Vector, dy: Vector) -> None:
    """Scores to the gradient of the products: each row's softmax, times its dy, which includes the scale."""
    for i in range(len(scores)):
        row, group, shift, factor = scores[i], group_a[i], y[i], dy[i]
        for j in range(len(row)):
            weight = jit.exp(row[j] - shift) * factor
            row[j] = F(0) if group_b[j] == group else weight


@jit.kernel
def _weigh_both(
    scores: OutMatrix,
    group_i: Integers,
    group_j: Integers,
    y_i: Vector,
    y_j: Vector,
    dy_i: Vector,
    dy_j: Vector,
) -> None:
    """The same for a symmetric matrix, where a score is in the softmax of row i and in that of row j."""
    for i in range(len(scores)):
        row, group, shift, factor = scores[i], group_i[i], y_i[i], dy_i[i]
        for j in range(len(row)):
            weight = jit.exp(row[j] - shift) * factor + jit.exp(row[j] - y_j[j]) * dy_j[j]
            row[j] = F(0) if group_j[j] == group else weight


def similarity_logsumexp(a: np.ndarray, b: np.ndarray | None = None, *, scale: float, groups: Any) -> Any:
    if not jit.serves(a, b):
        return None
    symmetric, other = b is None, a if b is None else b
    group_a, group_b = map(jit.integers, groups)
    count = len(pool.parts(len(a), len(a) * other.size / 30))
    size = min(TILE, -(-len(a) // count))
    parts = [range(n * size, len(a), count * size) for n in range(count)]  # in turns, to share a triangle

    def tiles(starts: range, upper: bool = False) -> Iterator[tuple[slice, slice, np.ndarray]]:
        step = size if upper else TILE
        for i in (slice(start, start + size) for start in starts):
            scaled = a[i] * F(scale)
            for j in (slice(column, column + step) for column in range(i.start * upper, len(other), step)):
                yield i, j, np.ascontiguousarray(scaled @ other[j].T)

    def forward(starts: range) -> None:
        for i, j, scores in tiles(starts):
            _accumulate(scores, group_a[i], group_b[j], peak[i], total[i])

    peak, total = np.full(len(a), -1e30, F), np.zeros(len(a), F)
    pool.run(forward, parts)
    with np.errstate(divide="ignore"):
        y = peak + np.log(total)

    def backward(dy: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        dy, da = np.ascontiguousarray(dy * scale, F), np.zeros(a.shape, F)

        def share_of_db(starts: range) -> np.ndarray:
            db = np.zeros(other.shape, F)
            for i, j, scores in tiles(starts, symmetric):
                if symmetric:
                    _weigh_both(scores, group_a[i], group_b[j], y[i], y[j], dy[i], dy[j])
                else:
                    _weigh(scores, group_a[i], group_b[j], y[i], dy[i])
                da[i] += scores @ other[j]
                if not (symmetric and i == j):  # a tile on the diagonal is its own mirror image
                    db[j] += scores.T @ a[i]
            return db

        first, *others = pool.run(share_of_db, parts)
        db = sum(others, first)
        return (da + db, None) if symmetric else (da, db)

    return y, backward
