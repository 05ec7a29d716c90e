"""Two ways for a batch to see tokens that came before it: generation's KV cache, and XLNet's memory."""

import copy
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.autograd.layers import embedding
from tinyct.nn.attention import KVCache
from tinyct.nn.batch import Batch, join, sequence_ids


class Cache:
    """The keys and values of one sequence so far, so that a causal model reads each token once."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.attention: dict[int, KVCache] = defaultdict(KVCache)  # by layer
        self.cross: dict[int, KVCache] = defaultdict(lambda: KVCache(grows=False))

    def extend(self, batch: Batch) -> tuple[Batch, Batch]:
        """Add a batch. Return it with its positions in the sequence, and all the tokens that it sees."""
        self.ids += batch.ids.tolist()
        visible = Batch.pack([self.ids])
        positions = visible.positions[-len(batch.ids) :]
        return batch._replace(positions=positions), visible._replace(ranks=(positions, visible.positions))

    def branch(self) -> "Cache":
        """Return a copy that can go on from here without changing this cache."""
        other = Cache()
        other.ids += self.ids
        other.attention.update({n: copy.copy(layer) for n, layer in self.attention.items()})
        other.cross.update({n: copy.copy(layer) for n, layer in self.cross.items()})
        return other


class Mems(NamedTuple):
    """For each sequence of a batch, the text before it, and what each layer read there."""

    batch: Batch
    states: list[Tensor]

    def tokens_before(self, batch: Batch) -> Batch:
        """Put each sequence after its memory, which has negative positions and is visible to every token."""
        memory = self.batch
        order = self._order(batch)
        ends = memory.offsets[1:][sequence_ids(memory.offsets)]
        ids = join([memory.ids, batch.ids])[order]
        positions = join([np.arange(len(ends)) - ends, batch.positions])[order]
        segments = join([memory.segments, batch.segments])[order]
        ranks = None
        if batch.ranks is not None:
            query_ranks, key_ranks = batch.ranks
            ranks = query_ranks, join([np.full(len(ends), -1), key_ranks])[order]
        return Batch(ids, memory.offsets + batch.offsets, positions, segments, ranks=ranks)

    def states_before(self, x: Tensor, layer: int, batch: Batch) -> Tensor:
        """Put the states x of each sequence after those of its memory, as `tokens_before` does the tokens."""
        return embedding(concatenate(self.states[layer], x), ids=self._order(batch))

    def _order(self, batch: Batch) -> np.ndarray:
        """Return the indices that sort the memory's tokens, followed by the batch's, by their sequence."""
        sequences = join([sequence_ids(self.batch.offsets), sequence_ids(batch.offsets)])
        return np.argsort(sequences, kind="stable")
