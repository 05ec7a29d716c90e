"""The Transformer (Vaswani et al. 2017). Every model in tinyct is this one with another Config.

Shapes: a batch is T tokens, of N sequences end to end with no padding, each token C wide.
"""

import collections
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor, basic, layers
from tinyct.autograd.noise import Noise
from tinyct.backend import Array, array_module
from tinyct.nn.batch import Batch, after, sequence_ids
from tinyct.nn.block import Block, Dropouts, drop, new_norm
from tinyct.nn.config import Config
from tinyct.nn.layers import Embedding, Init, Linear, normal
from tinyct.nn.module import Module
from tinyct.nn.relative import Buckets, Pairs

SHARED = {
    "attention": ("attention", "attention_norm"),
    "feed-forward": ("expand", "gate", "contract", "output_norm"),
}


class Earlier(NamedTuple):
    """Another batch of as many sequences, and what a model made of it."""

    batch: Batch
    states: list[Tensor]  # as a memory, what each layer read; as a decoder's source, just the output


class Cache:
    """The keys and values of one sequence so far, so that a causal model reads each token once."""

    def __init__(self, earlier: "Cache | None" = None) -> None:
        """It goes on from `earlier`, which stays as it is."""
        self.ids: list[int] = [*earlier.ids] if earlier else []
        self.pasts: dict[Any, list[Tensor]] = collections.defaultdict(list)  # by layer and sublayer
        self.pasts.update({key: [*past] for key, past in earlier.pasts.items()} if earlier else {})

    def extend(self, batch: Batch) -> tuple[Batch, Batch]:
        """The batch at its place in the sequence; and all that it sees."""
        self.ids += batch.ids.tolist()
        seen = Batch.pack([self.ids])
        positions = seen.positions[-len(batch.ids) :]
        return batch._replace(positions=positions), seen._replace(ranks=(positions, seen.positions))


class Transformer(Module):
    def __init__(self, c: Config, init: Init | None = None):
        self.config, init = c, init or normal()
        if not c.cross:  # a decoder is given its encoder's token vectors
            self.tokens = Embedding(c.vocab_size, c.token_width, init)
        self.query = Tensor(init(c.token_width), True) if c.relative else None  # starts XLNet's query stream
        self.positions = Embedding(c.positions, c.token_width, init) if c.positions else None
        self.segments = Embedding(c.segments, c.token_width, init) if c.segments else None
        self.norm = new_norm(c, c.token_width) if c.embedding_norm else None
        self.project = Linear(c.embedding_width, c.width, init=init) if c.embedding_width else None
        self.buckets = Buckets(c, init) if c.buckets else None
        self.blocks = [Block(c, init) for _ in range(c.groups or c.layers)]
        for block in self.blocks:
            vars(block).update({name: getattr(self.blocks[0], name) for name in SHARED.get(c.share, ())})
        self.final_norm = new_norm(c, c.width) if c.pre_norm else None

    def forward(self, batch: Batch, dtype: Any = None, **more: Any) -> Tensor:
        """The last layer's states, (T, C)."""
        return collections.deque(self.states(batch, dtype, **more), maxlen=1)[0]

    def states(
        self,
        batch: Batch,
        dtype: Any = None,
        *,
        inputs: Tensor | None = None,
        memory: Earlier | None = None,
        source: Earlier | None = None,
        cache: Cache | None = None,
        think: Callable[..., tuple[Tensor, Tensor]] = Block.think,
    ) -> Iterator[Tensor]:
        """The embeddings, then the output of each layer.

        A half-precision `dtype` is for states, never for weights. `inputs` stand in for the tokens' vectors,
        and `think` for each block's feed-forward sublayer.
        """
        batch, order = self.ranked(batch), None
        batch, seen = cache.extend(batch) if cache else (batch, batch)
        if memory:
            seen, order = after(memory.batch, batch)
        x, rule = self.embed(batch, inputs), self.rule(batch, seen)
        x = basic.cast(x, dtype=x.dtype if dtype is None else dtype)
        for depth, block in enumerate(self.layers()):
            yield x
            noise = Dropouts(self.config, batch.keys, depth + 1)
            context = memory and layers.embedding(basic.concatenate(memory.states[depth], x), ids=order)
            x = block.attend(x, noise, context, past=cache and cache.pasts[depth, "own"], **rule)
            if source:
                known = cache.pasts[depth, "source"] if cache else None
                offsets = {"offsets": batch.offsets, "key_offsets": source.batch.offsets}
                x = block.consult(x, noise, None if known else source.states[-1], past=known, **offsets)
            x, _ = think(block, x, noise)
        noise = Dropouts(self.config, batch.keys, self.config.layers)
        yield drop(self.final_norm(x) if self.final_norm else x, noise("final"))

    def embed(self, batch: Batch, inputs: Tensor | None = None) -> Tensor:
        c, x = self.config, inputs or self.tokens(batch.ids)
        x = x + self.positions(position_ids(batch, c.pad_id)) if self.positions else x
        # A model with fewer kinds of segment than the batch does not tell the last ones apart.
        segments = self.segments(np.minimum(batch.segments, c.segments - 1)) if self.segments else None
        if self.norm is not None:
            x = self.norm(x, residual=segments)
        elif segments is not None:
            x = x + segments
        x = drop(x, Noise.at(batch.keys, 0, c.dropout))
        x = x if batch.embedding_mask is None else x * batch.embedding_mask
        return self.project(x) if self.project else x

    def layers(self) -> list[Block]:
        return [self.blocks[n * len(self.blocks) // self.config.layers] for n in range(self.config.layers)]

    def ranked(self, batch: Batch) -> Batch:
        """In a causal model, a token's rank is its position."""
        causal = self.config.causal and batch.ranks is None
        return batch._replace(ranks=(batch.positions, batch.positions)) if causal else batch

    def rule(self, batch: Batch, seen: Batch) -> dict[str, Any]:
        """What every layer's attention is told: who sees whom, and how far apart they are."""
        return {
            "offsets": batch.offsets,
            "key_offsets": None if seen is batch else seen.offsets,
            "ranks": seen.ranks,
            "added": self.buckets(batch, seen) if self.buckets else (),
            "pairs": Pairs.of(batch, seen) if self.config.relative else None,
        }

    def attention_weights(self, batch: Batch) -> Iterator[Array]:
        """For a batch of one sequence of L tokens, each layer's weights (heads, L, L)."""
        batch, heads, L = self.ranked(batch), self.config.heads, len(batch.ids)
        for block, x in zip(self.layers(), self.states(batch)):
            # If each key's value is a one-hot row, then the mixture of values is the weights themselves.
            one_hot = Tensor(array_module(x.data).asarray(np.tile(np.eye(L, dtype=x.dtype), heads)))
            x, layer = block.before(block.attention_norm, x), block.attention
            mixed = layer.mix(layer.query(x), layer.key(x), one_hot, **self.rule(batch, batch))
            yield mixed.data.reshape(L, heads, L).swapaxes(0, 1)


def position_ids(batch: Batch, pad_id: int) -> np.ndarray:
    """Rows of the position table. A text may spell out the padding token, and that one is not counted."""
    if pad_id < 0:
        return batch.positions
    pads = np.concatenate([[0], np.cumsum(batch.ids == pad_id)])
    so_far = pads[1:] - pads[batch.offsets][sequence_ids(batch.offsets)]
    return np.where(batch.ids == pad_id, pad_id, np.maximum(batch.positions - so_far, 0) + pad_id + 1)
