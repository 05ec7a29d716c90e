"""Multi-head attention over packed sequences: softmax(Q Kᵀ / sqrt(D)) V, under one masking rule.

Within a sequence, query i sees key j when key_rank[j] <= query_rank[i]. Equal ranks, or none, give
BERT. Positions give GPT. For XLNet, memory is -1, non-targets are 0 and targets count up in the
order of prediction; the query stream asks with its rank less one, so it does not see itself.
A sliding window hides, besides, every key that is too far from the query.

Shapes: H heads of size D, and G heads of keys and values; a tile is Q queries and K keys of one sequence.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tinyct.autograd import checks
from tinyct.autograd.noise import Noise
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module

TILE = 128  # queries at a time, so that the scores of a long text are never all in memory


class Tile(NamedTuple):
    """Some queries of a sequence, and the keys within their reach."""

    queries: slice  # rows of q
    keys: slice  # rows of k and v
    pairs: slice  # columns of the dense bias
    query_places: range  # in the sequence, where the last query is level with the last key
    key_places: range

    def distances(self) -> np.ndarray:
        """(Q, K): the key's place less the query's."""
        return np.array(self.key_places) - np.array(self.query_places)[:, None]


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
    window: int | None = None,
    kv_heads: int | None = None,
    scale: float | None = None,
    noise: Noise | None = None,
) -> Tensor:
    """Attend from q (queries, H*D) to k and v (keys, G*D). A query that sees nothing gives zeros.

    Sequence n owns queries offsets[n]:offsets[n + 1], and keys likewise by key_offsets, if they differ.
    `ranks` is (query_rank, key_rank). A `window` is how many places a query sees to either side.
    `kv_heads` is G, if it is not H: each then serves H / G query heads in a row.

    `scale` replaces 1 / sqrt(D). Two things may be added to the scores: table (H, 2R + 1), by distance,
    clipped to -R..R; and bias (H, pairs), each sequence's (Q, K) scores flattened, end to end.
    """
    xp = array_module(q.data)
    if scale is None:
        scale = (q.shape[1] // heads) ** -0.5
    if key_offsets is None:
        key_offsets = offsets
    tiles = list(_tiles(offsets, key_offsets, window if bias is None else None))  # a bias has every pair
    group = heads // (kv_heads or heads)

    def by_head(x: Array) -> Array:
        """(tokens, H*D) -> (H, tokens, D). It is a view, so writing to it fills x."""
        return x.reshape(len(x), heads, x.shape[1] // heads).swapaxes(0, 1)

    def repeated(x: Array) -> Array:
        """(keys, G*D) -> (keys, H*D): a copy of each head for every query head of its group."""
        if group == 1:
            return x
        x = x.reshape(len(x), kv_heads, x.shape[1] // kv_heads)  # (keys, G, D)
        return x.repeat(group, axis=1).reshape(len(x), heads * x.shape[2])

    def summed(dx: Array) -> Array:
        """(keys, H*D) -> (keys, G*D): a head gets the gradients of all its copies."""
        if group == 1:
            return dx
        copies = dx.reshape(len(dx), kv_heads, group, dx.shape[1] // heads)
        return copies.sum(axis=2).reshape(len(dx), dx.shape[1] // group)

    qh, kh, vh = by_head(q.data), by_head(repeated(k.data)), by_head(repeated(v.data))

    def weights(tile: Tile) -> tuple[Array, Array]:
        """One tile's softmax and dropout mask, both (H, Q, K). Computed twice, never stored."""
        queries, keys = tile.queries, tile.keys
        scores = qh[:, queries] @ kh[:, keys].swapaxes(1, 2) * scale  # (H, Q, K)
        H, Q, K = scores.shape
        if table is not None:
            scores = scores + table.data[:, _table_columns(table.data, tile)]
        if bias is not None:
            scores = scores + bias.data[:, tile.pairs].reshape(H, Q, K)
        if ranks is not None:
            query_rank, key_rank = ranks
            visible = key_rank[keys] <= query_rank[queries, None]  # (Q, K)
            scores = xp.where(xp.asarray(visible), scores, -np.inf)
        if window is not None:
            scores = xp.where(xp.asarray(abs(tile.distances()) <= window), scores, -np.inf)
        p = _masked_softmax(scores)
        if noise is None:
            return p, 1
        return p, noise.mask(xp, p.dtype, H, tile.key_places, rows=queries).swapaxes(0, 1)

    y = xp.zeros((len(q), v.shape[1] * group), q.dtype)
    for tile in tiles:
        p, mask = weights(tile)
        by_head(y)[:, tile.queries] = (p * mask) @ vh[:, tile.keys]  # (H, Q, D)

    def backward(dy: Array) -> tuple[Array, ...]:
        dq = xp.zeros(q.shape, q.dtype)
        dk = xp.zeros((len(k), q.shape[1]), k.dtype)
        dv = xp.zeros((len(v), dy.shape[1]), v.dtype)
        dtable = None if table is None else xp.zeros(table.shape, table.dtype)
        dbias = None if bias is None else xp.zeros(bias.shape, bias.dtype)
        for tile in tiles:
            queries, keys = tile.queries, tile.keys
            p, mask = weights(tile)
            dout = by_head(dy)[:, queries]  # (H, Q, D)

            # Back through out = (p * mask) @ v, then through the softmax.
            by_head(dv)[:, keys] += (p * mask).swapaxes(1, 2) @ dout  # (H, K, D)
            dp = dout @ vh[:, keys].swapaxes(1, 2) * mask  # (H, Q, K)
            dscores = p * (dp - (dp * p).sum(axis=2, keepdims=True))  # (H, Q, K)

            # Back through scores = q @ kᵀ * scale + table + bias.
            by_head(dq)[:, queries] = dscores @ kh[:, keys] * scale  # (H, Q, D)
            by_head(dk)[:, keys] += dscores.swapaxes(1, 2) @ qh[:, queries] * scale  # (H, K, D)
            H, Q, K = dscores.shape
            if dtable is not None:
                xp.add.at(dtable, np.s_[:, _table_columns(dtable, tile)], dscores)
            if dbias is not None:
                dbias[:, tile.pairs] = dscores.reshape(H, Q * K)
        return dq, summed(dk), summed(dv), dtable, dbias

    return record(y, (q, k, v, table, bias), backward)


def _masked_softmax(scores: Array) -> Array:
    """The softmax along the last axis, where -inf is a masked key. A row that is all masked gives zeros."""
    xp = array_module(scores)
    peak = scores.max(axis=-1, keepdims=True)
    peak = xp.where(peak == -np.inf, 0, peak)  # -inf less -inf would be NaN
    p = xp.exp(scores - peak)
    p /= xp.maximum(p.sum(axis=-1, keepdims=True), 1)  # the peak adds 1, so only such a row sums to less
    return p


def _tiles(offsets: np.ndarray, key_offsets: np.ndarray, window: int | None) -> Iterator[Tile]:
    """Those that have both queries and keys. With a window their size is bounded, so time is linear."""
    first_pair = 0
    for (query, query_end), (key, key_end) in zip(pairwise(offsets.tolist()), pairwise(key_offsets.tolist())):
        key_count = key_end - key
        for start in range(query, query_end, TILE):
            stop = min(start + TILE, query_end)
            query_places = range(key_count - (query_end - start), key_count - (query_end - stop))
            key_places = range(key_count)
            if window is not None:
                key_places = key_places[
                    max(query_places.start - window, 0) : max(query_places.stop + window, 0)
                ]
            keys = slice(key + key_places.start, key + key_places.stop)
            pairs = slice(first_pair, first_pair + len(query_places) * key_count)
            if key_places:
                yield Tile(slice(start, stop), keys, pairs, query_places, key_places)
            first_pair = pairs.stop


def _table_columns(table: Array, tile: Tile) -> Array:
    """(Q, K): the column of table (H, 2R + 1) that holds each pair's distance."""
    R = table.shape[1] // 2
    return array_module(table).asarray(tile.distances().clip(-R, R) + R)
