"""A batch has no padding: it is T tokens, of N sequences end to end, described on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd.noise import fold


class Batch(NamedTuple):
    """Sequence n is tokens offsets[n]:offsets[n + 1]."""

    ids: np.ndarray  # (T,)
    offsets: np.ndarray  # (N + 1,)
    positions: np.ndarray  # (T,)
    segments: np.ndarray  # (T,)
    keys: np.ndarray | None = None  # (T,) random keys; with them there is dropout, without them none
    ranks: tuple[np.ndarray, np.ndarray] | None = None  # who sees whom: the rule is in autograd/attention.py
    embedding_mask: np.ndarray | None = None  # (T, C) true or false: the embeddings are multiplied by it

    @staticmethod
    def pack(sequences: Sequence[Any], keys: Any = None, segments: Sequence[Any] | None = None) -> "Batch":
        """Join lists of token ids. `keys`, one for each sequence, turn dropout on."""
        offsets, ids = offsets_of(sequences), join(sequences)
        positions = places(offsets)
        keys = None if keys is None else fold(np.repeat(keys, np.diff(offsets)), positions)
        return Batch(
            ids, offsets, positions, np.zeros_like(ids) if segments is None else join(segments), keys
        )

    @staticmethod
    def pack_groups(groups: Sequence[Sequence[Any]], keys: Any = None) -> tuple["Batch", np.ndarray]:
        """An example is one or more (ids, segments), with one key. Also gives the examples' offsets."""
        offsets, (ids, segments) = offsets_of(groups), zip(*(pair for group in groups for pair in group))
        if keys is not None:
            keys, nth = np.asarray(keys, np.uint32)[sequence_ids(offsets)], places(offsets)
            keys = np.where(nth, fold(keys, nth + (1 << 24)), keys)  # no token has such a position
        return Batch.pack(ids, keys, segments), offsets


def offsets_of(sequences: Sequence[Any]) -> np.ndarray:
    return np.cumsum([0, *map(len, sequences)], dtype=np.int64)


def join(sequences: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *sequences], dtype=np.int64, casting="unsafe")


def sequence_ids(offsets: np.ndarray) -> np.ndarray:
    """(T,): the number of each token's sequence."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def places(offsets: np.ndarray) -> np.ndarray:
    """(T,): each token's place in its sequence."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def after(memory: Batch, batch: Batch) -> tuple[Batch, np.ndarray]:
    """Each sequence of `memory` before the same one of `batch`, at negative positions and seen by all.

    Also (T,): where each token of the result is in the two batches end to end.
    """
    order = np.argsort(join([sequence_ids(memory.offsets), sequence_ids(batch.offsets)]), kind="stable")
    behind = np.arange(len(memory.ids)) - memory.offsets[1:][sequence_ids(memory.offsets)]
    ids, positions, segments = (
        join(both)[order]
        for both in ((memory.ids, batch.ids), (behind, batch.positions), (memory.segments, batch.segments))
    )
    ranks = batch.ranks and (batch.ranks[0], join([np.full(len(behind), -1), batch.ranks[1]])[order])
    return Batch(ids, memory.offsets + batch.offsets, positions, segments, ranks=ranks), order
