"""Several processes that train one model, as `mpiexec -n N` starts them. Alone, all this does nothing.

Each holds the whole model and takes every step. They share out only the embedding of a batch.
"""

import contextlib
import importlib
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.errors import muted


class Ranks:
    def __init__(self, world: Any = None) -> None:
        """`world` is an MPI communicator."""
        self.world = world
        self.rank = 0 if world is None else world.rank
        self.size = 1 if world is None else world.size
        self.stopped_together = False

    def shard(self, items: Sequence[Any]) -> Sequence[Any]:
        """Return this rank's slice of the items. In a last, small batch it may be empty."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's value on every rank (all-gather). It blocks until all ranks have called it."""
        return self.world.allgather(value) if self.world else [value]

    def wait(self) -> None:
        """Block until all ranks have got this far (a barrier)."""
        self.gather(None)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        if not self.world:
            return
        for tensor in tensors:
            values = np.array(backend.to_host(tensor.data), order="C")
            self.world.Bcast(values)
            tensor.data = backend.to_device(values, backend.device_of(tensor.data))

    def all_reduce(self, parameters: Sequence[Tensor]) -> None:
        """Sum the gradients over the ranks. One rank adds and broadcasts, so all have the same bits."""
        if not self.world:
            return
        used = np.any(self.gather([p.grad is not None for p in parameters]), axis=0)
        for p in itertools.compress(parameters, used):
            local = np.zeros(p.shape, p.dtype) if p.grad is None else backend.to_host(p.grad)
            total = np.empty(p.shape, p.dtype)
            self.world.Reduce(np.ascontiguousarray(local), total)
            self.world.Bcast(total)
            p.grad = backend.to_device(total, backend.device_of(p.data))

    def threads(self) -> int | None:
        """Return this rank's thread count. The ranks of one machine share its cores."""
        if self.world is None:
            return None
        each = max(backend.machine_cores() // backend.launch().local_size, 1)
        return min(each, backend.thread_count())


@contextlib.contextmanager
def process_group() -> Iterator[Ranks]:
    """Yield the ranks. Only rank 0 warns. One that fails aborts the job, or the rest would wait for ever."""
    ranks = Ranks(backend.mpi_world())
    if ranks.size == 1:
        yield ranks
        return
    backend.launch()  # all must ask together, and later only some may
    try:
        with muted(when=ranks.rank > 0):
            yield ranks
    except BaseException:
        if not ranks.stopped_together:
            importlib.import_module("mpi4py.run").set_abort_status(2)  # at exit, once the error is shown
            if ranks.rank > 0:
                time.sleep(3)  # if all have made one mistake, only the first reports it
        raise
