"""A program is a list of jobs: which kernels to run, on which arrays. It is written once for given shapes.

A job names an array by its place in a tuple. So to run the program again, on the next layer's weights or on
the next sentence of that length, Python only has to make the tuple.
"""

import ctypes
import functools
import inspect
import math
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.llvm import mailbox, native
from tinyct_kernels.cpu.llvm.native import LINE, Value, cast

SLOTS = 64  # the most arrays that a program may take
KEPT = 1 << 20  # words. Only those that are used take memory.
_kept = threading.local()


# The annotations of a kernel's parameters.
class Array(Value):
    """C-contiguous, and indexed in words of four bytes."""


class Count(Value):
    pass


class Scalar(Value):
    pass


class Kernel:
    """Compiles a function whose last parameter is the number of a task."""

    def __init__(self, function: Callable[..., None]) -> None:
        *kinds, _ = (parameter.annotation for parameter in inspect.signature(function).parameters.values())
        codes = ["q"] * mailbox.HEADER + ["f4x" if kind is Scalar else "q" for kind in kinds]
        self.layout = struct.Struct("".join(codes))

        def body() -> None:
            arguments = [_argument(mailbox.HEADER + n, kind) for n, kind in enumerate(kinds)]
            function(*arguments, Value("i64", "%task"))

        source = native.write("@kernel(float* %job, i64 %arrays, i64 %task)", body)
        (self.address,) = native.build(source, "kernel")


def _argument(n: int, kind: Any) -> Value:
    job = Value("float*", "%job")
    if kind is Scalar:
        return job.one(2 * n)
    if kind is Count:
        return job.integer(n)
    # In CPython, a tuple's items follow its header, and an array's data pointer follows an object's.
    place = job.integer(n)
    array = _pointer(Value("i64", "%arrays") + tuple.__basicsize__).integer(place % SLOTS)
    data = _pointer(array + object.__basicsize__).integer(0)
    return _pointer(data) + place // SLOTS


def _pointer(address: Value) -> Value:
    return cast(address, "float*", "inttoptr")


class Place(NamedTuple):
    """An array, while a program is written. Slot 0 is the program's own room."""

    slot: int
    shape: tuple[int, ...]
    offset: int = 0


class Program:
    def __init__(self, most_threads: int) -> None:
        self.most_threads = most_threads
        self.threads = 1
        self.jobs: list[bytes] = []
        self.size = 0  # of its room

    def expect(self, values: int) -> None:
        """Take as many threads as a job that reads so many values can keep busy."""
        self.threads = max(self.threads, min(self.most_threads, values // 30_000 + 1))

    def room(self, *shape: int) -> Place:
        """For a result that only later jobs read."""
        place = Place(0, shape, self.size)
        self.size += math.ceil(math.prod(shape) / LINE) * LINE
        return place

    def share(self, count: int, unit: int = 1) -> tuple[int, int]:
        """Cut `count` into whole units, a task for each thread: how many tasks, and how large."""
        step = max(math.ceil(count / (self.threads * unit)), 1) * unit
        return math.ceil(count / step), step

    def add(self, kernel: Kernel, tasks: int, *arguments: Any) -> None:
        numbers = [x.offset * SLOTS + x.slot if isinstance(x, Place) else x for x in arguments]
        self.jobs.append(kernel.layout.pack(mailbox.HEADER + len(numbers), kernel.address, tasks, *numbers))


def _check_layout() -> None:
    """`_argument` reads objects as CPython lays them out. Elsewhere no kernel of this folder loads."""
    x = np.empty(1, np.float32)
    arrays = (x,)
    if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise RuntimeError("these kernels need a 64-bit CPython")
    item, data = id(arrays) + tuple.__basicsize__, id(x) + object.__basicsize__
    if [ctypes.c_void_p.from_address(field).value for field in (item, data)] != [id(x), x.ctypes.data]:
        raise RuntimeError("this Python or NumPy lays out its objects otherwise than the kernels assume")


_check_layout()


def _room(size: int) -> np.ndarray:
    """A thread runs one program at a time. So it keeps a small room, which stays in its cache."""
    if size > KEPT:
        return empty((size,))
    if not hasattr(_kept, "room"):
        _kept.room = aligned(KEPT, np.float32)
    return _kept.room


def aligned(size: int, dtype: type) -> np.ndarray:
    """So many words, starting on a cache line."""
    room: np.ndarray = np.empty(size + LINE, dtype)
    return room[-room.ctypes.data // 4 % LINE :][:size]


def program(write: Callable[..., None]) -> Callable[..., bool]:
    """`write` takes a Program, Places and settings. The result takes arrays and settings, and runs it.

    `write` declines by adding no job, and the result is then False.
    """

    @functools.lru_cache(512)
    def written(threads: int, *shapes: tuple[int, ...], **settings: Any) -> tuple[Program, bytes]:
        p = Program(threads)
        write(p, *(Place(slot, shape) for slot, shape in enumerate(shapes, 1)), **settings)
        return p, b"".join(p.jobs)

    def run(*arrays: np.ndarray, **settings: Any) -> bool:
        p, jobs = written(pool.size(), *[x.shape for x in arrays], **settings)
        if jobs:
            mailbox.run(jobs, len(p.jobs), (_room(p.size), *arrays), p.threads)
        return bool(jobs)

    return run
