"""The attention layer: four linear layers around the attention op.

Shapes: T queries and S keys, of all a batch's sequences end to end, each C wide; H heads of size D, and
G heads of keys and values.
"""

from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.attention import attention
from tinyct.autograd.basic import concatenate
from tinyct.autograd.noise import Noise
from tinyct.errors import TinyctError
from tinyct.nn.config import Config
from tinyct.nn.layers import Init, Linear, RMSNorm
from tinyct.nn.module import Module
from tinyct.nn.relative import Pairs, Sinusoids
from tinyct.nn.rotary import Rotation


class AttentionMask(NamedTuple):
    """Which keys each query attends to, and their relative positions. See autograd/attention.py."""

    offsets: np.ndarray  # a query sees only keys of its own sequence,
    key_offsets: np.ndarray | None = None  # (the keys' offsets, if they are other tokens)
    ranks: tuple[np.ndarray, np.ndarray] | None = None  # and none of a higher rank, as in a causal mask
    table: Tensor | None = None  # T5's position bias, for each distance
    bias: Tensor | None = None  # or for each pair of a query and a key
    pairs: Pairs | None = None  # from which each layer of XLNet computes a bias of its own
    window: int | None = None  # the sliding window: a query sees no key that is further away
    rotation: Rotation | None = None  # RoPE, for the queries and for the keys of the same tokens


class KVCache:
    """One layer's keys and values for the tokens so far, so that generation computes each only once."""

    def __init__(self, grows: bool = True) -> None:
        self.grows = grows  # an encoder's keys do not: they are all there after the first call
        self.k = self.v = Tensor([])

    @property
    def complete(self) -> bool:
        return not self.grows and len(self.k) > 0

    def append(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        if len(self.k) > 0:
            k = concatenate(self.k, k)
            v = concatenate(self.v, v)
        self.k = k
        self.v = v
        return k, v


class Attention(Module):
    def __init__(self, c: Config, init: Init, relative: bool = False):
        if c.heads < 1 or (c.width % c.heads and not c.head_size):
            raise TinyctError(f"a width of {c.width} does not divide into {c.heads} heads")
        inner = c.heads * c.head_width  # H*D
        shared = (c.kv_heads or c.heads) * c.head_width  # G*D
        self.query = Linear(c.width, inner, c.attention_bias, init)
        self.key = Linear(c.width, shared, c.attention_bias, init)
        self.value = Linear(c.width, shared, c.attention_bias, init)
        self.output = Linear(inner, c.width, c.attention_bias and c.output_bias, init)
        self.query_norm = RMSNorm(c.head_width, c.eps, c.rms_offset) if c.qk_norm else None
        self.key_norm = RMSNorm(c.head_width, c.eps, c.rms_offset) if c.qk_norm else None
        self.relative = Sinusoids(c.width, inner, init) if relative else None
        self.heads = c.heads
        self.kv_heads = c.kv_heads or None
        self.scale = None if c.scale_scores else 1.0  # None is the op's own, 1 / sqrt(D)
        if c.scaling_size:
            self.scale = c.scaling_size**-0.5

    def forward(
        self,
        x: Tensor,
        source: Tensor,
        mask: AttentionMask,
        noise: Noise | None = None,
        cache: KVCache | None = None,
    ) -> Tensor:
        """Return the attention (T, C) of queries from x (T, C) to `source` (S, C), which may be x."""
        q = self.queries(x, mask)  # (T, H*D)
        if cache is not None and cache.complete:
            k, v = cache.k, cache.v
        else:
            k = self.keys(source, mask)  # (S, G*D)
            v = self.value(source)
            if cache is not None:
                k, v = cache.append(k, v)
        return self.output(self.weighted_values(q, k, v, mask, noise))  # (T, C)

    def queries(self, x: Tensor, mask: AttentionMask) -> Tensor:
        return norm_and_rotate(self.query(x), self.query_norm, mask.rotation)

    def keys(self, x: Tensor, mask: AttentionMask) -> Tensor:
        return norm_and_rotate(self.key(x), self.key_norm, mask.rotation)

    def weighted_values(
        self, q: Tensor, k: Tensor, v: Tensor, mask: AttentionMask, noise: Noise | None = None
    ) -> Tensor:
        """Return softmax(q kᵀ / sqrt(D) + position bias) v for each head, side by side: (T, H*D)."""
        bias = mask.bias
        if self.relative is not None:  # XLNet
            q, bias = self.relative(q, mask.pairs, self.heads)
        return attention(
            q, k, v, mask.table, bias, heads=self.heads, kv_heads=self.kv_heads, scale=self.scale,
            offsets=mask.offsets, key_offsets=mask.key_offsets, ranks=mask.ranks, window=mask.window,
            noise=noise,
        )  # fmt: skip


def norm_and_rotate(x: Tensor, norm: RMSNorm | None, rotation: Rotation | None) -> Tensor:
    """Apply QK-norm and then RoPE to each head of the queries or keys, if the model has them."""
    if norm is not None:
        x = norm(x.reshape(-1, len(norm.weight))).reshape(x.shape)
    return x if rotation is None else rotation(x)
