"""The heart of a contrastive loss: how much each row of a (N, D) resembles its negatives in b (M, D).

`groups` labels the rows of a and of b with integers, and a pair with equal labels is left out: a row and
itself, its positive, its duplicates. The (N, M) matrix is never held, only a few of its rows at a time.
"""

from collections.abc import Iterator

import numpy as np

from tinyct.autograd import checks
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module

TILE = 1 << 20  # scores held at a time
Groups = tuple[np.ndarray, np.ndarray]


def tiles(a: Array, b: Array, scale: float, groups: Groups) -> Iterator[tuple[slice, Array]]:
    """Some rows of a, and their scores, scale * a_i . b_j, with -inf for a pair that is left out."""
    xp, step = array_module(a), max(TILE // max(len(b), 1), 64)
    group_a, group_b = map(xp.asarray, groups)
    for start in range(0, len(a) if len(b) else 0, step):
        rows = slice(start, start + step)
        yield rows, xp.where(group_a[rows, None] == group_b, -np.inf, a[rows] * scale @ b.T)


@has_kernel(checks.similarity_logsumexp)
def similarity_logsumexp(a: Tensor, b: Tensor | None = None, /, *, scale: float, groups: Groups) -> Tensor:
    """(N,): log sum_j exp(score_ij). A row left with nothing gives -inf and no gradient.

    Without b, a meets itself. The scores are then symmetric, which saves a kernel half its backward pass.
    """
    xp, b = array_module(a.data), a if b is None else b

    def finite(x: Array) -> Array:
        return xp.where(x == -np.inf, 0, x)[:, None]  # -inf less -inf would be NaN

    y = xp.full(len(a), -np.inf, a.dtype)
    for rows, scores in tiles(a.data, b.data, scale, groups):
        peak = scores.max(axis=1)
        y[rows] = peak + xp.log(xp.maximum(xp.exp(scores - finite(peak)).sum(axis=1), 1))

    def backward(dy: Array) -> tuple[Array, Array]:
        da, db = xp.zeros_like(a.data), xp.zeros_like(b.data)
        for rows, scores in tiles(a.data, b.data, scale, groups):
            dscores = xp.exp(scores - finite(y[rows])) * (dy[rows, None] * scale)  # a softmax along each row
            da[rows] = dscores @ b.data
            db += dscores.T @ a.data[rows]
        return da, db

    return record(y, (a, b), backward)


def similarity_softplus(a: Tensor, b: Tensor, /, *, scale: float, groups: Groups) -> Tensor:
    """(N,): sum_j log(1 + exp(score_ij))."""
    xp = array_module(a.data)
    y = xp.zeros(len(a), a.dtype)
    for rows, scores in tiles(a.data, b.data, scale, groups):
        y[rows] = xp.logaddexp(scores, 0).sum(axis=1)

    def backward(dy: Array) -> tuple[Array, Array]:
        da, db = xp.zeros_like(a.data), xp.zeros_like(b.data)
        for rows, scores in tiles(a.data, b.data, scale, groups):
            dscores = (1 + xp.tanh(scores / 2)) * (dy[rows, None] * (scale / 2))  # the sigmoid
            da[rows] = dscores @ b.data
            db += dscores.T @ a.data[rows]
        return da, db

    return record(y, (a, b), backward)
