"""Cut a batch into the spans that attention's blocks work on. Every layer asks again, so they are kept."""

import functools
from typing import Any

import cupy
import numpy as np

from tinyct_kernels.cuda.runtime import Array, Recent
from tinyct_kernels.cuda.tape import RECORDING, HostBatch, Tape
from tinyct_kernels.cuda.tile import fit_int32

Pair = tuple[np.ndarray, np.ndarray]  # of the queries and of the keys; or where runs start and end
SHORT = 48  # tokens
IDLE = [1, 1, 0, 0, 0, 0, 0, 0]  # a span with no rows of its own, and no others


class Plan:
    def __init__(self, offsets: Pair, ranks: Pair | None) -> None:
        self.offsets = [cuts.astype(np.int64) for cuts in offsets]
        lengths = [np.diff(cuts) for cuts in self.offsets]
        self.typical_length = int(lengths[0] @ lengths[0]) / int(offsets[0][-1])  # of a query's sequence
        own_ranks = [np.zeros(cuts[-1], np.int32) for cuts in offsets] if ranks is None else ranks
        self.host_ranks = [np.asarray(each, np.int32) for each in own_ranks]
        # Each sequence is lifted above those before it, so that one search serves the whole batch.
        floors = np.arange(len(lengths[0]), dtype=np.int64) << 32
        self.heights = [np.repeat(floors, n) + each.astype(np.int64) for n, each in zip(lengths, own_ranks)]
        self.uploaded: dict[tuple[int, bool, int], Array] = {}
        self.launches: dict[Any, Any] = {}  # see attention.py

    @property
    def is_short(self) -> bool:
        return self.typical_length <= SHORT

    @functools.cached_property
    def ranks(self) -> list[Array]:
        return [cupy.asarray(each) for each in self.host_ranks]

    def spans(self, rows: int, of_keys: bool, window: int) -> Array:
        if (rows, of_keys, window) not in self.uploaded:
            self.uploaded[rows, of_keys, window] = cupy.asarray(self.cut(rows, of_keys, window))
        return self.uploaded[rows, of_keys, window]

    def cut(self, rows: int, of_keys: bool, window: int) -> np.ndarray:
        """(spans, 8): the Span of attention.cuh for every `rows` queries, or keys, of each sequence."""
        own_cuts, other_cuts = self.offsets[::-1] if of_keys else self.offsets
        own_heights, heights = self.heights[::-1] if of_keys else self.heights
        counts = -(-np.diff(own_cuts) // rows)
        sequence = np.repeat(np.arange(len(counts)), counts)
        own = own_cuts[sequence] + rows * (np.arange(len(sequence)) - (np.cumsum(counts) - counts)[sequence])
        start, end = other_cuts[sequence], other_cuts[sequence + 1]

        low, high = np.minimum.reduceat(own_heights, own), np.maximum.reduceat(own_heights, own)
        highest_yet, lowest_to_come = (
            np.maximum.accumulate(heights),
            np.minimum.accumulate(heights[::-1])[::-1],
        )
        if of_keys:  # the first query that sees any of them, and the first from which all see all
            other, clear = (highest_yet.searchsorted(low), end), (lowest_to_come.searchsorted(high), end)
        else:  # the end of the keys that any of them sees, and of those that all see
            other = start, lowest_to_come.searchsorted(high, "right")
            clear = start, highest_yet.searchsorted(low, "right")

        queries, keys = self.offsets
        shift = queries[sequence + 1] - keys[sequence + 1]  # the last query is level with the last key

        # The others that are level with the first and the last of its own rows, and the window around those.
        level = shift if of_keys else -shift
        first, last = own + level, np.minimum(own + rows, own_cuts[sequence + 1]) - 1 + level
        other = _within(other, first - window, last + window + 1)
        clear = _within(clear, last - window, first + window + 1)

        spans = np.stack([own, own_cuts[sequence + 1], *other, *clear, keys[sequence], shift], axis=1)
        # Long jobs go first, so that the last ones end together. A sequence stays together, for the cache.
        return spans[np.lexsort((other[0] - other[1], sequence, start - end))].astype(np.int32)


class RecordedPlan:
    """The plan of whichever batch a tape replays, in fixed buffers.

    A grid cannot change, so there are spans for the batch that needs most, and the spare ones are idle.
    """

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.is_short = plan_of(tape.batch).is_short
        self.launches: dict[Any, Any] = {}
        if tape.batch.ranks is None:
            self.ranks = [tape.constant(cupy.zeros(int(tape.batch.offsets[-1]), np.int32))] * 2
        else:
            self.ranks = [tape.feed(("ranks", n), functools.partial(_ranks, n)) for n in (0, 1)]

    def spans(self, rows: int, of_keys: bool, window: int) -> Array:
        offsets = self.tape.batch.offsets
        capacity = int(offsets[-1]) // rows + most_sequences(offsets)

        def values(batch: HostBatch) -> np.ndarray:
            spans = plan_of(batch).cut(rows, of_keys, window)
            return np.concatenate([spans, np.tile(np.int32(IDLE), (capacity - len(spans), 1))])  # type: ignore[arg-type]

        return self.tape.feed((rows, of_keys, window), values)


def _ranks(side: int, batch: HostBatch) -> np.ndarray:
    return plan_of(batch).host_ranks[side]


def most_sequences(offsets: np.ndarray) -> int:
    """Return the number of sequences for which a tape has room: the next power of two."""
    return 1 << (len(offsets) - 1).bit_length()


def _within(run: Pair, start: np.ndarray, end: np.ndarray) -> Pair:
    """The part of each run of rows that lies from `start` to `end`."""
    start = start.clip(*run)
    return start, end.clip(start, run[1])


_recent = Recent(8)


def plan_of(batch: HostBatch) -> Any:
    return _plan(batch.offsets, None, batch.ranks)


def plan_for(offsets: np.ndarray, key_offsets: np.ndarray | None, ranks: Pair | None) -> Any:
    """Return a Plan, or a RecordedPlan; or None if the kernels can't hold the ranks."""
    tape = RECORDING.get()
    if (
        tape is None
        or offsets is not tape.batch.offsets
        or ranks is not tape.batch.ranks
        or key_offsets is not None
    ):
        return _plan(offsets, key_offsets, ranks)
    tape.plan = tape.plan or RecordedPlan(tape)
    return tape.plan


def _plan(offsets: np.ndarray, key_offsets: np.ndarray | None, ranks: Pair | None) -> Plan | None:
    arrays = [offsets] if key_offsets is None else [offsets, key_offsets]
    arrays += ranks or ()
    plan = _recent.find(None, *arrays)  # how many there are tells which they are
    if plan is None and fit_int32(*arrays):
        plan = Plan((offsets, offsets if key_offsets is None else key_offsets), ranks)
        _recent.keep(plan, None, *arrays)
    return plan
