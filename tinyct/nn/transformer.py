"""The Transformer (Vaswani et al. 2017). Every model in tinyct is this one with another Config.

Shapes: a batch is T tokens, of N sequences end to end with no padding, each token C wide.
The paper's positions are fixed sinusoids. Here absolute ones are learned, and may start so:
see local_attention_init.py.
"""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast
from tinyct.autograd.noise import Noise
from tinyct.backend import Array, array_module, device_of
from tinyct.nn.attention import AttentionMask
from tinyct.nn.batch import Batch, sequence_ids
from tinyct.nn.block import Block, Encoded, new_norm
from tinyct.nn.config import Config
from tinyct.nn.dropouts import EMBEDDING_SITE, Dropouts
from tinyct.nn.kv_cache import Cache, Mems
from tinyct.nn.layers import Embedding, Init, Linear, drop, normal
from tinyct.nn.module import Module
from tinyct.nn.relative import Buckets, Pairs
from tinyct.nn.rotary import Rotation


class Transformer(Module):
    def __init__(self, c: Config, init: Init | None = None):
        init = init or normal()
        self.config = c
        if not c.cross:  # a decoder is given its encoder's token vectors
            self.tokens = Embedding(c.vocab_size, c.token_width, init)
        self.query = Tensor(init(c.token_width), True) if c.relative else None  # starts XLNet's query stream
        is_learned = c.positions and not c.rope_base
        self.positions = Embedding(c.positions, c.token_width, init) if is_learned else None
        self.segments = Embedding(c.type_vocab_size, c.token_width, init) if c.type_vocab_size else None
        self.norm = new_norm(c, c.token_width) if c.embedding_norm else None
        self.project = Linear(c.embedding_width, c.width, init=init) if c.embedding_width else None
        self.buckets = Buckets(c, init) if c.buckets else None
        self.blocks = [Block(c, init) for _ in range(c.groups or c.layers)]
        share_sublayer(self.blocks, c.share)
        if not c.first_norm:
            self.blocks[0].attention_norm = None
        self.final_norm = new_norm(c, c.width) if c.pre_norm else None

    def forward(self, batch: Batch, dtype: Any = None, **more: Any) -> Tensor:
        """Return the last layer's hidden states, (T, C)."""
        is_plain = type(self) is Transformer and self.blocks and all(value is None for value in more.values())
        if is_plain and device_of(self.blocks[0].mlp_norm.weight.data) == "cuda":
            from tinyct.nn.replay import replayed_forward

            if (states := replayed_forward(self, batch, dtype)) is not None:
                return states
        return collections.deque(self.states(batch, dtype, **more), maxlen=1).pop()

    def states(
        self,
        batch: Batch,
        dtype: Any = None,
        *,
        inputs: Tensor | None = None,
        mems: Mems | None = None,
        encoded: Encoded | None = None,
        cache: Cache | None = None,
    ) -> Iterator[Tensor]:
        """Yield the embeddings, then the output of each layer, all (T, C).

        A half-precision `dtype` is for states, never for weights. `inputs` replace the tokens' vectors.
        """
        batch = visible = self.with_causal_mask(batch)  # the queries' tokens, and the keys'
        if cache is not None:
            batch, visible = cache.extend(batch)
        if mems is not None:
            visible = mems.tokens_before(batch)

        x = self.embed(batch, dtype, inputs)
        for n, (block, mask) in enumerate(zip(self.layers(), self.masks(batch, visible))):
            yield x
            dropouts = Dropouts.at(n + 1, self.config, batch.keys)
            with_mems = None if mems is None else mems.states_before(x, n, batch)
            own_cache = None if cache is None else cache.attention[n]
            if cache is not None and encoded is not None:
                encoded = encoded._replace(cache=cache.cross[n])
            x = block(x, mask, dropouts, own_cache, with_mems, encoded)
        yield self.apply_final_norm(x, batch)

    def embed(self, batch: Batch, dtype: Any = None, inputs: Tensor | None = None) -> Tensor:
        """Return the sum (T, C) of a vector for the token, one for its position and one for its segment."""
        c = self.config
        x = self.tokens(batch.ids) if inputs is None else inputs
        if c.scale_tokens:
            x = x * c.token_width**0.5
        if self.positions is not None:
            x = x + self.positions(position_ids(batch, c.pad_id))
        segments = None
        if self.segments is not None:  # with fewer kinds than the batch has, the last ones are one kind
            segments = self.segments(np.minimum(batch.segments, c.type_vocab_size - 1))
        if self.norm is not None:
            x = self.norm(x, residual=segments)  # sum and norm in one op
        elif segments is not None:
            x = x + segments
        x = drop(x, Noise.at(batch.keys, EMBEDDING_SITE, c.dropout))
        if batch.embedding_mask is not None:
            x = x * batch.embedding_mask
        if self.project is not None:
            x = self.project(x)
        return x if dtype is None else cast(x, dtype=dtype)

    def masks(self, batch: Batch, visible: Batch) -> list[AttentionMask]:
        """Return each layer's mask: the tokens of `batch` attend to `visible`, which is mostly the same."""
        c = self.config
        key_offsets = None if visible is batch else visible.offsets
        table, bias = (None, None) if self.buckets is None else self.buckets(batch, visible)
        pairs = Pairs.of(batch, visible) if c.relative else None
        mask = AttentionMask(batch.offsets, key_offsets, visible.ranks, table, bias, pairs)
        mask = local = mask._replace(rotation=self.rotation(batch, c.rope_base))
        if c.local_layers:
            rotation = self.rotation(batch, c.local_rope_base or c.rope_base, is_slowed=not c.local_rope_base)
            local = mask._replace(window=c.window, rotation=rotation)
        return [local if n in c.local_layers else mask for n in range(c.layers)]

    def rotation(self, batch: Batch, base: float, is_slowed: bool = True) -> Rotation | None:
        if not base:
            return None
        return Rotation.at(batch.positions, base, self.config, device_of(self.tokens.weight.data), is_slowed)

    def layers(self) -> list[Block]:
        """Return the block of each layer. In ALBERT, one block serves a run of layers."""
        count = self.config.layers
        return [self.blocks[n * len(self.blocks) // count] for n in range(count)]

    def apply_final_norm(self, x: Tensor, batch: Batch) -> Tensor:
        if self.final_norm is not None:
            x = self.final_norm(x)
        return drop(x, Dropouts.at(self.config.layers, self.config, batch.keys).final)

    def with_causal_mask(self, batch: Batch) -> Batch:
        """Add the causal mask, if the model is causal: a token's rank is then its position."""
        if self.config.causal and batch.ranks is None:
            return batch._replace(ranks=(batch.positions, batch.positions))
        return batch

    def attention_weights(self, batch: Batch) -> Iterator[Array]:
        """Yield each layer's attention weights (H, L, L), for a batch of one sequence of L tokens."""
        batch = self.with_causal_mask(batch)
        H = self.config.heads
        G = self.config.kv_heads or H
        L = len(batch.ids)
        for block, mask, x in zip(self.layers(), self.masks(batch, batch), self.states(batch)):
            # If each key's value is a one-hot row, then the weighted values are the weights themselves.
            one_hot = Tensor(array_module(x.data).asarray(np.tile(np.eye(L, dtype=x.dtype), G)))  # (L, G*L)
            h = block.pre(block.attention_norm, x)
            layer = block.attention
            weights = layer.weighted_values(layer.queries(h, mask), layer.keys(h, mask), one_hot, mask)
            yield weights.data.reshape(L, H, L).swapaxes(0, 1)


def share_sublayer(blocks: list[Block], share: str) -> None:
    """Give every block the first one's "attention", or its "feed-forward" sublayer."""
    for block in blocks[1:]:
        if share == "attention":
            block.attention = blocks[0].attention
            block.attention_norm = blocks[0].attention_norm
        elif share == "feed-forward":
            block.mlp = blocks[0].mlp
            block.mlp_norm = blocks[0].mlp_norm


def position_ids(batch: Batch, pad_id: int) -> np.ndarray:
    """Return rows of the position table. RoBERTa counts from pad_id + 1, and skips padding in the text."""
    if pad_id < 0:
        return batch.positions
    is_pad = batch.ids == pad_id
    pads = np.concatenate([[0], np.cumsum(is_pad)])
    pads_so_far = pads[1:] - pads[batch.offsets][sequence_ids(batch.offsets)]  # within each sequence
    return np.where(is_pad, pad_id, np.maximum(batch.positions - pads_so_far, 0) + pad_id + 1)
