"""Multi-head attention over packed sequences: softmax(Q Kᵀ / sqrt(D)) V, under one masking rule.

Within a sequence, query i sees key j when key_rank[j] <= query_rank[i]. Equal ranks, or none, give
BERT. Positions give GPT. For XLNet, memory is -1, non-targets are 0 and targets count up in the
order of prediction; the query stream asks with its rank less one, so it does not see itself.

Shapes: H heads of size D; one sequence has Q queries and K keys.
"""

import numpy as np

from tinyct.autograd import checks
from tinyct.autograd.noise import Noise
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module


@has_kernel(checks.attention)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    table: Tensor | None = None,
    bias: Tensor | None = None,
    /,
    *,
    heads: int,
    offsets: np.ndarray,
    key_offsets: np.ndarray | None = None,
    ranks: tuple[np.ndarray, np.ndarray] | None = None,
    scale: float | None = None,
    noise: Noise | None = None,
) -> Tensor:
    """Attend from q (queries, H*D) to k and v (keys, H*D). A query that sees nothing gives zeros.

    Sequence n owns queries offsets[n]:offsets[n + 1], and keys likewise by key_offsets, if they differ.
    `ranks` is (query_rank, key_rank). `scale` replaces 1 / sqrt(D). Two things may be added to the scores:
    table (H, 2R + 1), by key position less query position, clipped to -R..R, with the last query level
    with the last key; and bias (H, pairs), each sequence's (Q, K) scores flattened, end to end.
    """
    xp = array_module(q.data)
    key_offsets = offsets if key_offsets is None else key_offsets
    scale = (q.shape[1] // heads) ** -0.5 if scale is None else scale

    def by_head(x: Array) -> Array:
        return x.reshape(len(x), heads, x.shape[1] // heads).swapaxes(0, 1)  # (H, tokens, D), a view

    def relative(scores: Array, table: Array) -> Array:
        (_, Q, K), reach = scores.shape, table.shape[1] // 2
        distance = xp.arange(K) - xp.arange(K - Q, K)[:, None]  # (Q, K)
        return xp.clip(distance, -reach, reach) + reach

    pair_offsets = np.concatenate([[0], np.cumsum(np.diff(offsets) * np.diff(key_offsets))])
    spans = zip(*(map(slice, o[:-1].tolist(), o[1:].tolist()) for o in (offsets, key_offsets, pair_offsets)))
    sequences = [(i, j, pairs) for i, j, pairs in spans if pairs.stop > pairs.start]
    qh, kh, vh = by_head(q.data), by_head(k.data), by_head(v.data)

    def weights(i: slice, j: slice, pairs: slice) -> tuple[Array, Array]:
        """One sequence's softmax and dropout mask, both (H, Q, K). Computed twice, never stored."""
        scores = qh[:, i] @ kh[:, j].swapaxes(1, 2) * scale
        _, Q, K = scores.shape
        if table is not None:
            scores = scores + table.data[:, relative(scores, table)]
        if bias is not None:
            scores = scores + bias.data[:, pairs].reshape(heads, Q, K)
        if ranks is not None:
            scores = xp.where(xp.asarray(ranks[1][j] <= ranks[0][i, None]), scores, -np.inf)
        peak = scores.max(axis=2, keepdims=True)
        p = xp.exp(scores - xp.where(peak == -np.inf, 0, peak))
        p /= xp.maximum(p.sum(axis=2, keepdims=True), 1)  # the peak adds 1, so only a blind row sums to less
        return p, noise.mask(xp, p.dtype, heads, K, rows=i).swapaxes(0, 1) if noise else 1

    y = xp.zeros((len(q), v.shape[1]), q.dtype)
    for i, j, pairs in sequences:
        p, mask = weights(i, j, pairs)
        by_head(y)[:, i] = (p * mask) @ vh[:, j]

    def backward(dy: Array) -> list[Array]:
        gradients: list[Array] = [x if x is None else xp.zeros(x.shape, x.dtype) for x in inputs]
        dq, dk, dv, dtable, dbias = gradients
        for i, j, pairs in sequences:
            (p, mask), dout = weights(i, j, pairs), by_head(dy)[:, i]
            by_head(dv)[:, j] = (p * mask).swapaxes(1, 2) @ dout
            dp = dout @ vh[:, j].swapaxes(1, 2) * mask
            dscores = p * (dp - (dp * p).sum(axis=2, keepdims=True))  # the softmax's gradient, (H, Q, K)
            by_head(dq)[:, i] = dscores @ kh[:, j] * scale
            by_head(dk)[:, j] = dscores.swapaxes(1, 2) @ qh[:, i] * scale
            if dtable is not None:
                xp.add.at(dtable, (slice(None), relative(dscores, dtable)), dscores)
            if dbias is not None:
                dbias[:, pairs] = dscores.reshape(heads, -1)
        return gradients

    inputs = (q, k, v, table, bias)
    return record(y, inputs, backward)
