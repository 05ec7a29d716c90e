"""A forward and a backward pass, recorded once for each size of batch, and then replayed."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tinyct_kernels.cuda.attention_plan import most_sequences, plan_of
from tinyct_kernels.cuda.dropout import dropout
from tinyct_kernels.cuda.runtime import Array, Result, empty
from tinyct_kernels.cuda.tape import RECORDING, HostBatch, Pool, Tape

Add = Callable[[Array, Array], Array]
# It takes the input arrays, and returns its output and its backward pass, or None if no gradient is wanted.
# The backward pass takes the output's gradient, and the function with which to add two gradients.
Function = Callable[[Sequence[Array]], tuple[Array, Callable[[Array, Add], Sequence[Array]] | None]]


def add(a: Array, b: Array) -> Array:
    result = dropout(a, b, noise=None)
    return a + b if result is None else result[0]


class Recording:
    """The launches of a forward pass and of a backward pass, and the places of their inputs and results."""

    def __init__(self, function: Function, inputs: Sequence[Array], tape: Tape) -> None:
        self.tape = tape
        token = RECORDING.set(tape)
        try:
            buffers = [empty(x.shape, x.dtype) for x in inputs]
            y, backward = function(buffers)
            self.inputs, self.y = tape.pinned((tuple(buffers), y))
            self.forward_launches = len(tape.launches)
            self.has_backward = backward is not None
            if backward is not None:
                dy = empty(y.shape, y.dtype)
                self.dy, self.gradients = tape.pinned((dy, tuple(backward(dy, add))))
        finally:
            RECORDING.reset(token)

    def run(self, inputs: Sequence[Array], batch: HostBatch, rows: int) -> Result:
        """Return the first `rows` of the output. The other rows are padding, and get a gradient of 0."""
        self.tape.refill(batch)
        for buffer, x in zip(self.inputs, inputs):
            buffer[...] = x
        self.tape.replay(slice(self.forward_launches))
        pool = self.tape.pool
        saved = [pool.lend(self.y)] if self.has_backward else []  # the pool is in use until the backward pass

        def backward(dy: Array) -> Sequence[Array]:
            self.dy[:rows] = dy
            self.dy[rows:] = 0
            self.tape.replay(slice(self.forward_launches, None))
            gradients = [None if dx is None else pool.lend(dx) for dx in self.gradients]
            saved.clear()
            return gradients

        return self.y[:rows].copy(), backward


class Replayer:
    """All the recordings of one set of weights. They share one pool, which has room for the largest."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = Pool()
        self.largest = False, 0  # whether that one has a backward pass, and its rows
        self.recordings: dict[Hashable, Recording | None] = {}

    def __call__(
        self, function: Function, inputs: Sequence[Array], weights: Sequence[Array], batch: Any,
        *, rows: int, settings: Hashable, has_backward: bool,
    ) -> Result:  # fmt: skip
        """Run `function`, whose launches depend on nothing but `settings` and the shapes of its inputs.

        It declines if the function cannot be recorded, or if a result of the last run is still in use.
        """
        batch = HostBatch(*batch)
        plan = plan_of(batch)
        with self.lock:
            if plan is None or self.pool.lent:
                return None
            shapes = tuple((x.shape, x.dtype) for x in inputs)
            absent = batch.ranks is None, batch.keys is None
            key = settings, has_backward, shapes, absent, plan.is_short, most_sequences(batch.offsets)
            if key not in self.recordings:
                self.make_room(len(inputs[0]), has_backward)
                self.recordings[key] = self.record(function, inputs, weights, batch)
            recording = self.recordings[key]
            return None if recording is None else recording.run(inputs, batch, rows)

    def make_room(self, rows: int, has_backward: bool) -> None:
        """Start again with a new pool if the batch needs more memory, since the old blocks are too small."""
        if (has_backward, rows) > self.largest:
            self.largest = has_backward, rows
            self.pool = Pool()
            self.recordings = {key: None for key, recording in self.recordings.items() if recording is None}

    def record(
        self, function: Function, inputs: Sequence[Array], weights: Sequence[Array], batch: HostBatch
    ) -> Recording | None:
        blocks = dict(self.pool.blocks)
        recording = Recording(function, inputs, Tape(self.pool, weights, batch))
        if recording.tape.broken:
            self.pool.blocks = blocks  # give back the memory that it took
            return None
        self.pool.is_full = True
        return recording


replayer = Replayer
