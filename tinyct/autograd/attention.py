"""Multi-head attention over packed sequences: softmax(Q Kᵀ / sqrt(D)) V, under one masking rule.

Within a sequence, query i sees key j when key_rank[j] <= query_rank[i]. Equal ranks, or none, give
BERT. Positions give GPT. For XLNet, memory is -1, non-targets are 0 and targets count up in the
order of prediction; the query stream asks with its rank less one, so it does not see itself.

Shapes: H heads of size D; one sequence has Q queries and K keys.
"""

from itertools import pairwise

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
    if scale is None:
        scale = (q.shape[1] // heads) ** -0.5
    sequences = _sequences(offsets, offsets if key_offsets is None else key_offsets)

    def by_head(x: Array) -> Array:
        """(tokens, H*D) -> (H, tokens, D). It is a view, so writing to it fills x."""
        return x.reshape(len(x), heads, x.shape[1] // heads).swapaxes(0, 1)

    qh, kh, vh = by_head(q.data), by_head(k.data), by_head(v.data)

    def weights(queries: slice, keys: slice, pairs: slice) -> tuple[Array, Array]:
        """One sequence's softmax and dropout mask, both (H, Q, K). Computed twice, never stored."""
        scores = qh[:, queries] @ kh[:, keys].swapaxes(1, 2) * scale  # (H, Q, K)
        H, Q, K = scores.shape
        if table is not None:
            scores = scores + table.data[:, _table_columns(table.data, Q, K)]
        if bias is not None:
            scores = scores + bias.data[:, pairs].reshape(H, Q, K)
        if ranks is not None:
            query_rank, key_rank = ranks
            visible = key_rank[keys] <= query_rank[queries, None]  # (Q, K)
            scores = xp.where(xp.asarray(visible), scores, -np.inf)
        p = _masked_softmax(scores)
        if noise is None:
            return p, 1
        return p, noise.mask(xp, p.dtype, H, K, rows=queries).swapaxes(0, 1)

    y = xp.zeros((len(q), v.shape[1]), q.dtype)
    for queries, keys, pairs in sequences:
        p, mask = weights(queries, keys, pairs)
        by_head(y)[:, queries] = (p * mask) @ vh[:, keys]  # (H, Q, D)

    def backward(dy: Array) -> tuple[Array, ...]:
        dq = xp.zeros(q.shape, q.dtype)
        dk = xp.zeros(k.shape, k.dtype)
        dv = xp.zeros(v.shape, v.dtype)
        dtable = None if table is None else xp.zeros(table.shape, table.dtype)
        dbias = None if bias is None else xp.zeros(bias.shape, bias.dtype)
        for queries, keys, pairs in sequences:
            p, mask = weights(queries, keys, pairs)
            dout = by_head(dy)[:, queries]  # (H, Q, D)

            # Back through out = (p * mask) @ v, then through the softmax.
            by_head(dv)[:, keys] = (p * mask).swapaxes(1, 2) @ dout  # (H, K, D)
            dp = dout @ vh[:, keys].swapaxes(1, 2) * mask  # (H, Q, K)
            dscores = p * (dp - (dp * p).sum(axis=2, keepdims=True))  # (H, Q, K)

            # Back through scores = q @ kᵀ * scale + table + bias.
            by_head(dq)[:, queries] = dscores @ kh[:, keys] * scale  # (H, Q, D)
            by_head(dk)[:, keys] = dscores.swapaxes(1, 2) @ qh[:, queries] * scale  # (H, K, D)
            H, Q, K = dscores.shape
            if dtable is not None:
                xp.add.at(dtable, np.s_[:, _table_columns(dtable, Q, K)], dscores)
            if dbias is not None:
                dbias[:, pairs] = dscores.reshape(H, Q * K)
        return dq, dk, dv, dtable, dbias

    return record(y, (q, k, v, table, bias), backward)


def _masked_softmax(scores: Array) -> Array:
    """The softmax along the last axis, where -inf is a masked key. A row that is all masked gives zeros."""
    xp = array_module(scores)
    peak = scores.max(axis=-1, keepdims=True)
    peak = xp.where(peak == -np.inf, 0, peak)  # -inf less -inf would be NaN
    p = xp.exp(scores - peak)
    p /= xp.maximum(p.sum(axis=-1, keepdims=True), 1)  # the peak adds 1, so only such a row sums to less
    return p


def _sequences(offsets: np.ndarray, key_offsets: np.ndarray) -> list[tuple[slice, slice, slice]]:
    """For each sequence that has both queries and keys: its rows of q, its rows of k, its columns of bias."""
    sequences = []
    first_pair = 0
    for queries, keys in zip(pairwise(offsets.tolist()), pairwise(key_offsets.tolist())):
        pair_count = (queries[1] - queries[0]) * (keys[1] - keys[0])
        if pair_count > 0:
            sequences.append((slice(*queries), slice(*keys), slice(first_pair, first_pair + pair_count)))
        first_pair += pair_count
    return sequences


def _table_columns(table: Array, Q: int, K: int) -> Array:
    """(Q, K): the column of table (H, 2R + 1) that holds each pair's relative position."""
    xp = array_module(table)
    R = table.shape[1] // 2
    key_positions = xp.arange(K)
    query_positions = xp.arange(K - Q, K)  # the last query is level with the last key
    distance = key_positions - query_positions[:, None]
    return xp.clip(distance, -R, R) + R
