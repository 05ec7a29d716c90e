"""The Transformer (Vaswani et al. 2017). Every model in tinyct is this one with other settings.

Shapes: a batch is T tokens, of N sequences end to end with no padding, each token C wide.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor, basic, layers
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import Noise, fold
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError
from tinyct.nn.layers import ACTIVATIONS, Embedding, Init, LayerNorm, Linear, normal
from tinyct.nn.module import Module


@dataclass
class Config:
    vocab_size: int
    width: int = 768
    layers: int = 12
    heads: int = 12
    hidden: int = 3072  # the width inside the feed-forward layer
    positions: int = 512
    segments: int = 2  # kinds of segment embedding; 0 for none
    activation: str = "gelu"
    eps: float = 1e-12
    causal: bool = False
    dropout: float = 0.1  # on the embeddings and on what each sublayer adds
    attention_dropout: float = 0.1  # on the attention weights
    drop_attention_output: bool = True  # DistilBERT leaves out this one dropout


class Batch(NamedTuple):
    """Packed sequences, on the host. Sequence n is tokens offsets[n]:offsets[n + 1]."""

    ids: np.ndarray  # (T,)
    offsets: np.ndarray  # (N + 1,)
    positions: np.ndarray  # (T,)
    segments: np.ndarray  # (T,)
    keys: np.ndarray | None = None  # (T,) random keys; with them there is dropout, without them none
    ranks: tuple[np.ndarray, np.ndarray] | None = None  # who sees whom: the rule is in autograd/attention.py

    @staticmethod
    def pack(sequences: list[list[int]], keys: Any = None) -> "Batch":
        """Join lists of token ids. `keys`, one for each sequence, turn dropout on."""
        lengths = np.array([len(ids) for ids in sequences], np.int64)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        ids = np.array([token for ids in sequences for token in ids], np.int64)
        positions = np.arange(len(ids)) - np.repeat(offsets[:-1], lengths)
        keys = None if keys is None else fold(np.repeat(keys, lengths), positions)
        return Batch(ids, offsets, positions, np.zeros_like(ids), keys)


class MultiHeadAttention(Module):
    def __init__(self, width: int, heads: int, init: Init | None = None):
        if heads < 1 or width % heads:
            raise TinyctError(f"a width of {width} does not divide into {heads} heads")
        self.query, self.key, self.value, self.output = (Linear(width, width, init=init) for _ in range(4))
        self.heads = heads

    def forward(self, x: Tensor, context: Tensor | None = None, **rule: Any) -> Tensor:
        """Queries come from x, and keys and values from `context`, x itself by default."""
        context = x if context is None else context
        mixed = attention(self.query(x), self.key(context), self.value(context), heads=self.heads, **rule)
        return self.output(mixed)


class Block(Module):
    """Attend, then think: x <- norm(x + dropout(f(x))), with f attention and then a feed-forward layer."""

    def __init__(self, config: Config, init: Init):
        self.config = config
        self.attention = MultiHeadAttention(config.width, config.heads, init)
        self.attention_norm = LayerNorm(config.width, config.eps)
        self.expand = Linear(config.width, config.hidden, init=init)
        self.contract = Linear(config.hidden, config.width, init=init)
        self.output_norm = LayerNorm(config.width, config.eps)

    def forward(self, x: Tensor, batch: Batch, depth: int, context: Tensor | None = None) -> Tensor:
        c = self.config
        # Sites are numbered by depth, not by block, so a block that is applied twice draws twice.
        rates = c.attention_dropout, c.dropout * c.drop_attention_output, c.dropout
        noise = [Noise.at(batch.keys, 16 * depth + site, rate) for site, rate in enumerate(rates)]

        mixed = self.attention(x, context, offsets=batch.offsets, ranks=batch.ranks, noise=noise[0])
        x = self.attention_norm(mixed, residual=x, noise=noise[1])
        hidden = ACTIVATIONS[c.activation](layers.linear(x, self.expand.weight), self.expand.bias)
        return self.output_norm(self.contract(hidden), residual=x, noise=noise[2])


class Transformer(Module):
    def __init__(self, config: Config, init: Init | None = None):
        init = init or normal()
        self.config = config
        self.tokens = Embedding(config.vocab_size, config.width, init)
        self.positions = Embedding(config.positions, config.width, init)
        self.segments = Embedding(config.segments, config.width, init) if config.segments else None
        self.norm = LayerNorm(config.width, config.eps)
        self.blocks = [Block(config, init) for _ in range(config.layers)]

    def forward(self, batch: Batch, dtype: Any = None) -> Tensor:
        """The last layer's states, (T, C). A half-precision `dtype` is for states, never for weights."""
        for x in self.states(batch, dtype):  # noqa: B007
            pass
        return x

    def states(self, batch: Batch, dtype: Any = None) -> Iterator[Tensor]:
        """The embeddings, then the output of each block."""
        batch = self.ranked(batch)
        x = self.tokens(batch.ids) + self.positions(batch.positions)
        x = self.norm(x, residual=self.segments(batch.segments) if self.segments else None)
        if noise := Noise.at(batch.keys, 0, self.config.dropout):
            x = layers.dropout(x, noise=noise)
        yield (x := basic.cast(x, dtype=x.dtype if dtype is None else dtype))
        for depth, block in enumerate(self.blocks, 1):
            yield (x := block(x, batch, depth))

    def attention_weights(self, batch: Batch) -> Iterator[Array]:
        """For a batch of one sequence of L tokens, each block's weights (heads, L, L)."""
        batch, heads, L = self.ranked(batch), self.config.heads, len(batch.ids)
        for block, x in zip(self.blocks, self.states(batch)):
            # If each key's value is a one-hot row, then the mixture of values is the weights themselves.
            one_hot = Tensor(array_module(x.data).asarray(np.tile(np.eye(L, dtype=x.dtype), heads)))
            q, k = block.attention.query(x), block.attention.key(x)
            mixed = attention(q, k, one_hot, heads=heads, offsets=batch.offsets, ranks=batch.ranks)
            yield mixed.data.reshape(L, heads, L).swapaxes(0, 1)

    def ranked(self, batch: Batch) -> Batch:
        """In a causal model, a token's rank is its position."""
        causal = self.config.causal and batch.ranks is None
        return batch._replace(ranks=(batch.positions, batch.positions)) if causal else batch
