"""Record launches, to make them again on new inputs. A CUDA graph is the driver's form of the same.

A launch holds addresses. So whatever it reads or writes must stay in place: it is a weight, a buffer that the
tape refills from the host, or memory of the tape's own pool. Any other array came from a call that the tape
did not see, such as one of CuPy's operators, and then the tape is `broken`.
"""

import math
import weakref
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

import cupy
import numpy as np

Array = Any  # a CuPy array
RECORDING: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class HostBatch(NamedTuple):
    """The arrays on the host that the kernels of a block read."""

    offsets: np.ndarray
    ranks: tuple[np.ndarray, np.ndarray] | None
    keys: np.ndarray | None


def alias(x: Array) -> Array:
    """Return another array on the memory of x. Unlike a view, it does not keep x itself alive."""
    return cupy.ndarray(x.shape, x.dtype, x.data)


class Pool:
    """Memory that several tapes share. A block is in use while the array that was lent on it lives."""

    def __init__(self) -> None:
        self.blocks: dict[int, Array] = {}  # by address
        self.lent: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
        self.is_full = False  # once it has room for the largest batch, a small array may take a large block

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        fitting = [x for address, x in self.blocks.items() if size <= x.size and address not in self.lent]
        block = min(fitting, key=len, default=None)
        if block is None or (block.size > 2 * size and not self.is_full):
            block = cupy.empty(size, np.uint8)
            self.blocks[block.data.ptr] = block
        return self.lend(cupy.ndarray(shape, dtype, block.data))

    def lend(self, x: Array) -> Array:
        lent = self.lent[x.data.ptr] = alias(x)
        return lent


class Tape:
    def __init__(self, pool: Pool, weights: Iterable[Array], batch: HostBatch) -> None:
        self.pool = pool
        self.fixed = {x.data.ptr for x in weights}
        self.batch = batch  # the one that is being recorded
        self.feeds: dict[Hashable, tuple[Array, Callable[[HostBatch], np.ndarray]]] = {}
        self.launches: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self.broken = False
        self.plan: Any = None  # see attention_plan.py

    def append(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.launches.append((function, self.pinned(arguments)))

    def pinned(self, value: Any) -> Any:
        """Return an argument as the tape keeps it, which leaves the pool free to use its memory again."""
        if type(value) is tuple:
            return tuple(map(self.pinned, value))
        if not isinstance(value, cupy.ndarray):
            return value
        address = value.data.ptr
        if value.flags.c_contiguous and (address in self.fixed or address in self.pool.blocks):
            return alias(value)
        self.broken = True
        return None

    def constant(self, x: Array) -> Array:
        """Allow an array that never changes."""
        self.fixed.add(x.data.ptr)
        return x

    def feed(self, name: Hashable, values: Callable[[HostBatch], np.ndarray]) -> Array:
        """Return a fixed buffer that holds `values(batch)` for whichever batch is replayed."""
        if name not in self.feeds:
            self.feeds[name] = self.constant(cupy.asarray(values(self.batch))), values
        return self.feeds[name][0]

    def refill(self, batch: HostBatch) -> None:
        for buffer, values in self.feeds.values():
            buffer[...] = cupy.asarray(values(batch))  # `buffer.set` would wait for the GPU

    def replay(self, part: slice = slice(None)) -> None:
        for function, arguments in self.launches[part]:
            function(*arguments)
