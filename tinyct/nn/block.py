"""One layer of the Transformer: attention mixes the tokens, then an MLP works on each alone.

Shapes: T tokens, each C wide, and F wide inside the MLP.
"""

from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast
from tinyct.autograd.layers import ACTIVATIONS, glu
from tinyct.autograd.noise import Noise
from tinyct.nn.attention import Attention, AttentionMask, KVCache
from tinyct.nn.config import Config
from tinyct.nn.dropouts import Dropouts
from tinyct.nn.fused import has_fused_kernel
from tinyct.nn.layers import Init, LayerNorm, Linear, RMSNorm, drop
from tinyct.nn.module import Module

Norm = LayerNorm | RMSNorm


class Encoded(NamedTuple):
    """The encoder's output, which a decoder's cross-attention reads."""

    states: Tensor  # (S, C)
    offsets: np.ndarray  # of the encoder's sequences
    cache: KVCache | None = None


class Block(Module):
    """Each sublayer f gives norm(x + dropout(f(x))); with pre_norm, x + dropout(f(norm(x)))."""

    def __init__(self, c: Config, init: Init):
        self.pre_norm = c.pre_norm
        self.attention = Attention(c, init, c.relative)
        self.attention_norm: Norm | None = new_norm(c, c.width)
        if c.cross:
            self.cross = Attention(c, init)
            self.cross_norm = new_norm(c, c.width)
        self.mlp = MLP(c, init)
        self.mlp_norm = new_norm(c, c.width)
        self.attention_scale = new_scale(c)
        self.mlp_scale = new_scale(c)
        self.attention_output_norm = new_norm(c, c.width) if c.sandwich_norm else None
        self.mlp_output_norm = new_norm(c, c.width) if c.sandwich_norm else None

    @has_fused_kernel
    def forward(
        self,
        x: Tensor,
        mask: AttentionMask,
        dropouts: Dropouts,
        cache: KVCache | None = None,
        with_mems: Tensor | None = None,
        encoded: Encoded | None = None,
    ) -> Tensor:
        """Map (T, C) to (T, C). `with_mems` is XLNet's memory followed by x; `encoded` is for a decoder."""
        h = self.pre(self.attention_norm, x)
        source = h if with_mems is None else self.pre(self.attention_norm, with_mems)
        h = self.attention(h, source, mask, dropouts.attention_probs, cache)
        h = rescaled(h, self.attention_output_norm, self.attention_scale)
        x = self.add(self.attention_norm, x, h, dropouts.attention_output)

        if encoded is not None:
            cross_mask = AttentionMask(mask.offsets, key_offsets=encoded.offsets)
            h = self.pre(self.cross_norm, x)
            h = self.cross(h, encoded.states, cross_mask, dropouts.cross_probs, encoded.cache)
            x = self.add(self.cross_norm, x, h, dropouts.cross_output)

        h = self.pre(self.mlp_norm, x)
        h = self.mlp(h, dropouts.mlp_hidden)
        h = rescaled(h, self.mlp_output_norm, self.mlp_scale)
        return self.add(self.mlp_norm, x, h, dropouts.mlp_output)

    def pre(self, norm: Norm | None, x: Tensor) -> Tensor:
        return norm(x) if self.pre_norm and norm is not None else x

    def add(self, norm: Norm | None, x: Tensor, h: Tensor, noise: Noise | None) -> Tensor:
        if self.pre_norm or norm is None:
            return drop(h, noise, residual=x)
        return norm(h, residual=x, noise=noise)  # dropout, sum and norm in one op


class MLP(Module):
    """Computes down(activation(up(x))); or if gated, down(activation(gate(x)) * up(x))."""

    def __init__(self, c: Config, init: Init):
        up_bias = c.mlp_bias and c.up_bias
        self.gate = Linear(c.width, c.intermediate_size, up_bias, init) if c.gated else None
        self.up = Linear(c.width, c.intermediate_size, up_bias, init)
        self.down = Linear(c.intermediate_size, c.width, c.mlp_bias, init)
        self.activation = c.activation

    def forward(self, x: Tensor, noise: Noise | None = None) -> Tensor:
        """Map (T, C) to (T, C). The activation adds the bias, so that GELU's kernel does both in one pass."""
        if self.gate is None:
            h = ACTIVATIONS[self.activation](self.up(x, bias=False), self.up.bias)  # (T, F)
        else:
            h = glu(self.gate(x, bias=False), self.gate.bias, self.up(x), activation=self.activation)
        return self.down(drop(h, noise))  # (T, C)


def new_norm(c: Config, width: int) -> Norm:
    return RMSNorm(width, c.eps, c.rms_offset) if c.rms else LayerNorm(width, c.eps, c.norm_bias)


def new_scale(config: Config) -> Tensor | None:
    return Tensor(np.ones(config.width, np.float32), requires_grad=True) if config.layer_scale else None


def rescaled(h: Tensor, norm: Norm | None, scale: Tensor | None) -> Tensor:
    """Return a sublayer's output after Gemma's norm or DINOv2's scale. Most models have neither."""
    h = h if norm is None else norm(h)
    return h if scale is None else cast(h * scale, dtype=h.dtype)
