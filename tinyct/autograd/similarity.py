"""The heart of a contrastive loss: how much each row resembles all its negatives together."""

from collections.abc import Iterator

import numpy as np

from tinyct.autograd import checks
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module

TILE = 1 << 20  # scores held at a time


@has_kernel(checks.similarity_logsumexp)
def similarity_logsumexp(
    a: Tensor, b: Tensor, /, *, scale: float, groups: tuple[np.ndarray, np.ndarray]
) -> Tensor:
    """(N,): for each row i of a (N, D), log sum_j exp(scale * a_i . b_j) over the rows j of b (M, D).

    `groups` labels the rows of a and of b with integers, and a pair with equal labels is left out: a row
    and itself, its positive, its duplicates. A row left with nothing gives -inf and no gradient.
    The (N, M) matrix is never held: both passes compute it a few rows at a time.
    """
    xp = array_module(a.data)
    group_a, group_b = map(xp.asarray, groups)
    step = max(TILE // max(len(b), 1), 64)

    def tiles() -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(a) if len(b) else 0, step):
            rows = slice(start, start + step)
            yield rows, xp.where(group_a[rows, None] == group_b, -np.inf, a.data[rows] * scale @ b.data.T)

    def finite(x: Array) -> Array:
        return xp.where(x == -np.inf, 0, x)[:, None]  # -inf less -inf would be NaN

    y = xp.full(len(a), -np.inf, a.dtype)
    for rows, scores in tiles():
        peak = scores.max(axis=1)
        y[rows] = peak + xp.log(xp.maximum(xp.exp(scores - finite(peak)).sum(axis=1), 1))

    def backward(dy: Array) -> tuple[Array, Array]:
        da, db = xp.zeros_like(a.data), xp.zeros_like(b.data)
        for rows, scores in tiles():
            dscores = xp.exp(scores - finite(y[rows])) * (dy[rows, None] * scale)  # a softmax along each row
            da[rows] = dscores @ b.data
            db += dscores.T @ a.data[rows]
        return da, db

    return record(y, (a, b), backward)
