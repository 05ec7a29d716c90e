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
    if len(b) == 0:
        return
    xp = array_module(a)
    group_a, group_b = map(xp.asarray, groups)
    step = max(TILE // len(b), 64)
    for start in range(0, len(a), step):
        rows = slice(start, start + step)
        same_group = group_a[rows, None] == group_b  # (rows, M)
        yield rows, xp.where(same_group, -np.inf, (a[rows] * scale) @ b.T)


@has_kernel(checks.similarity_logsumexp)
def similarity_logsumexp(a: Tensor, b: Tensor | None = None, /, *, scale: float, groups: Groups) -> Tensor:
    """(N,): log sum_j exp(score_ij). A row left with nothing gives -inf and no gradient.

    Without b, a meets itself. The scores are then symmetric, which saves a kernel half its backward pass.
    """
    xp = array_module(a.data)
    if b is None:
        b = a

    def finite(x: Array) -> Array:
        """A column to subtract from the scores, with 0 for -inf: -inf less -inf would be NaN."""
        return xp.where(x == -np.inf, 0, x)[:, None]

    y = xp.full(len(a), -np.inf, a.dtype)
    for rows, scores in tiles(a.data, b.data, scale, groups):
        peak = scores.max(axis=1)  # (rows,)
        total = xp.exp(scores - finite(peak)).sum(axis=1)
        y[rows] = peak + xp.log(xp.maximum(total, 1))  # the peak adds 1, so only an empty row sums to less

    def backward(dy: Array) -> tuple[Array, Array]:
        da = xp.zeros_like(a.data)
        db = xp.zeros_like(b.data)
        for rows, scores in tiles(a.data, b.data, scale, groups):
            # The slope of log-sum-exp is the softmax along each row.
            ddots = xp.exp(scores - finite(y[rows])) * (dy[rows, None] * scale)  # (rows, M)
            da[rows] = ddots @ b.data
            db += ddots.T @ a.data[rows]
        return da, db

    return record(y, (a, b), backward)


def similarity_softplus(a: Tensor, b: Tensor, /, *, scale: float, groups: Groups) -> Tensor:
    """(N,): sum_j log(1 + exp(score_ij))."""
    xp = array_module(a.data)
    y = xp.zeros(len(a), a.dtype)
    for rows, scores in tiles(a.data, b.data, scale, groups):
        y[rows] = xp.logaddexp(scores, 0).sum(axis=1)

    def backward(dy: Array) -> tuple[Array, Array]:
        da = xp.zeros_like(a.data)
        db = xp.zeros_like(b.data)
        for rows, scores in tiles(a.data, b.data, scale, groups):
            # The slope of softplus is the sigmoid, (1 + tanh(score / 2)) / 2.
            ddots = (1 + xp.tanh(scores / 2)) * (dy[rows, None] * (scale / 2))  # (rows, M)
            da[rows] = ddots @ b.data
            db += ddots.T @ a.data[rows]
        return da, db

    return record(y, (a, b), backward)
