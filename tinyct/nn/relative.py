"""Relative positions: what is added to the score of a query and a key for where they stand to each other."""

import functools
from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor, basic
from tinyct.autograd.layers import embedding
from tinyct.backend import array_module
from tinyct.nn.batch import Batch, sequence_ids, token_positions
from tinyct.nn.config import Config
from tinyct.nn.layers import Init, Linear
from tinyct.nn.module import Module


class Pairs(NamedTuple):
    """Every query with every key of its sequence, in the order of attention's dense bias."""

    query: np.ndarray  # the query's row
    distance: np.ndarray  # the key's position less the query's
    crosses_segments: np.ndarray  # whether the query and the key are in different segments

    @staticmethod
    def of(queries: Batch, keys: Batch) -> "Pairs":
        sequence = sequence_ids(queries.offsets)  # of each query
        key_counts = np.diff(keys.offsets)[sequence]
        runs = np.concatenate([[0], np.cumsum(key_counts)])  # a run of pairs for each query
        i = sequence_ids(runs)
        j = keys.offsets[sequence][i] + token_positions(runs)
        return Pairs(i, keys.positions[j] - queries.positions[i], keys.segments[j] != queries.segments[i])


class Buckets(Module):
    """A learned score for each head and range of distances (Raffel et al. 2019). All layers share it."""

    def __init__(self, config: Config, init: Init):
        self.weight = Tensor(init(config.buckets, config.heads), requires_grad=True)
        self.config = config

    def forward(self, queries: Batch, keys: Batch) -> tuple[Tensor | None, Tensor | None]:
        """Return attention's (table, None); or if the positions are out of order, (None, dense bias)."""
        c = self.config
        table = embedding(self.weight, ids=buckets(c.buckets, c.max_distance, c.causal))  # (2R + 1, H)
        if np.array_equal(queries.positions, token_positions(queries.offsets)):
            return table.T, None
        distance = Pairs.of(queries, keys).distance.clip(-c.max_distance, c.max_distance)
        return None, embedding(table, ids=distance + c.max_distance).T


@functools.cache
def buckets(count: int, max_distance: int, causal: bool) -> np.ndarray:
    """Return each signed distance's bucket. Near ones have one each, and then buckets widen by a ratio."""
    distance = np.arange(-max_distance, max_distance + 1)
    each_way = count if causal else count // 2
    length = np.maximum(-distance, 0) if causal else np.abs(distance)
    exact = each_way // 2
    # At a bucket's very edge, such as 32, the quotient must not round to just under a whole number.
    fraction = np.log(np.maximum(length, 1) / exact) / np.log(max_distance / exact) + 1e-9
    wide = np.minimum(exact + (fraction * (each_way - exact)).astype(int), each_way - 1)
    bucket = np.where(length < exact, length, wide)
    return bucket if causal else np.where(distance > 0, bucket + each_way, bucket)


class Sinusoids(Module):
    """Transformer-XL's and XLNet's score (Dai et al. 2019, Yang et al. 2019), for one layer:

        (q_i + u) . k_j  +  (q_i + v) . W r(i - j)  +  (q_i + b) . e(same segment or not)

    r is the sinusoid of a distance. u, v and b are what any query likes, whatever its token.
    """

    def __init__(self, width: int, inner: int, init: Init):
        self.u = Tensor(init(inner), requires_grad=True)
        self.v = Tensor(init(inner), requires_grad=True)
        self.b = Tensor(init(inner), requires_grad=True)
        self.distance = Linear(width, inner, bias=False, init=init)
        self.segment = Tensor(init(2, inner), requires_grad=True)

    def forward(self, q: Tensor, pairs: Pairs, heads: int) -> tuple[Tensor, Tensor]:
        """Return q + u, and the other two terms, scaled, as attention's dense bias (H, pairs)."""
        width = self.distance.weight.shape[1]
        nearest = pairs.distance.min()
        behind = -np.arange(nearest, pairs.distance.max() + 1)[:, None]
        angles = behind * 10000 ** -(np.arange(0, width, 2) / width)
        r = array_module(q.data).asarray(np.hstack([np.sin(angles), np.cos(angles)]), dtype=self.u.dtype)
        scale = (q.shape[1] // heads) ** -0.5

        def term(x: Tensor, table: Tensor, entry: np.ndarray) -> Tensor:
            """Score each query against the table (M, H*D), and pick each pair's entry: (pairs, H)."""
            x = basic.transpose(x.reshape(len(x), heads, -1), axes=(1, 0, 2))  # (H, T, D)
            scores = x @ basic.transpose(table.reshape(len(table), heads, -1) * scale, axes=(1, 2, 0))
            return embedding(scores.reshape(heads, -1).T, ids=pairs.query * len(table) + entry)

        wide = basic.widen(q)
        bias = term(wide + self.v, self.distance(Tensor(r)), pairs.distance - nearest)
        if pairs.crosses_segments.any():  # otherwise it adds the same to all of a query's scores
            bias = bias + term(wide + self.b, self.segment, pairs.crosses_segments)
        return basic.cast(wide + self.u, dtype=q.dtype), bias.T
