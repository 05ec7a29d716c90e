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
    ranks: tuple[np.ndarray, np.ndarray] | None = None  # the attention mask: see autograd/attention.py
    embedding_mask: np.ndarray | None = None  # (T, C) true or false: the embeddings are multiplied by it

    @staticmethod
    def pack(sequences: Sequence[Any], keys: Any = None, segments: Sequence[Any] | None = None) -> "Batch":
        """Join lists of token ids. `keys`, one for each sequence, turn dropout on."""
        ids = join(sequences)
        offsets = offsets_of(sequences)
        positions = token_positions(offsets)
        token_keys = None if keys is None else fold(np.repeat(keys, np.diff(offsets)), positions)
        token_segments = np.zeros_like(ids) if segments is None else join(segments)
        return Batch(ids, offsets, positions, token_segments, token_keys)

    @staticmethod
    def pack_groups(groups: Sequence[Sequence[Any]], keys: Any = None) -> tuple["Batch", np.ndarray]:
        """Pack examples of one or more (ids, segments), with one key each. Also return their offsets."""
        ids = [sequence for group in groups for sequence, _ in group]
        segments = [segment for group in groups for _, segment in group]
        offsets = offsets_of(groups)
        if keys is not None:  # an example's first sequence has its key, and each later one a child of it
            keys = np.asarray(keys, np.uint32)[sequence_ids(offsets)]
            nth = token_positions(offsets)
            keys = np.where(nth == 0, keys, fold(keys, nth + (1 << 24)))  # no token has such a position
        return Batch.pack(ids, keys, segments), offsets


def offsets_of(sequences: Sequence[Any]) -> np.ndarray:
    return np.cumsum([0, *map(len, sequences)], dtype=np.int64)


def join(sequences: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *sequences], dtype=np.int64, casting="unsafe")


def sequence_ids(offsets: np.ndarray) -> np.ndarray:
    """Return the index of each token's sequence, (T,)."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def token_positions(offsets: np.ndarray) -> np.ndarray:
    """Return each token's position in its sequence, (T,)."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
