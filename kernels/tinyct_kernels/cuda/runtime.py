"""Compile a `.cu` file, launch its kernels, and send small arrays to the GPU. Nothing here waits for it.

A step of a small model is bound by the time Python takes to launch, so arguments go as they are: an array
as a pointer to its first element, None as a null pointer, an int as `i64` and a float as `double`.
"""

import collections
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cupy
import ml_dtypes
import numpy as np

from tinyct_kernels.cuda.tape import RECORDING

Array = Any  # a CuPy array
Result = tuple[Array, Callable[[Array], Sequence[Array]]] | None  # (y, backward), or None to decline

FLOAT32, BFLOAT16 = np.dtype(np.float32), np.dtype(ml_dtypes.bfloat16)


def launch(function: Callable[..., Any], *arguments: Any) -> None:
    """Every launch goes through here, so that a tape can record it instead."""
    tape = RECORDING.get()
    if tape is None:
        function(*arguments)
    else:
        tape.append(function, arguments)


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    tape = RECORDING.get()
    return cupy.empty(shape, dtype) if tape is None else tape.pool.empty(shape, dtype)


class Kernel:
    """Call it with the blocks (a count, or up to three), the threads of each, and the kernel's arguments."""

    def __init__(self, raw: cupy.RawKernel) -> None:
        self.raw, self.launch = raw, raw.kernel
        self.allowed = 0  # bytes of dynamic shared memory; more than 48 KB must be asked for

    def __call__(self, blocks: int | tuple[int, ...], threads: int, *arguments: Any, shared: int = 0) -> None:
        grid = blocks if isinstance(blocks, tuple) else (blocks,)
        self.allow(shared)
        if 0 not in grid:
            launch(self.launch, grid, (threads,), arguments, shared)

    def allow(self, shared: int) -> None:
        if shared > self.allowed:
            self.raw.max_dynamic_shared_size_bytes = self.allowed = shared


class Program:
    """A `.cu` file of this folder, compiled with some macros defined. Its kernels are attributes."""

    def __init__(self, file: str, **defines: object) -> None:
        options = ("--std=c++17", *(f"-D{name}={value}" for name, value in defines.items()))
        self.module = cupy.RawModule(code=source(file, set()), options=options)
        self.module.compile()  # CuPy keeps the result on disk

    def __getattr__(self, name: str) -> Kernel:
        kernel = vars(self)[name] = Kernel(self.module.get_function(name))
        return kernel


def source(file: str, seen: set[str]) -> str:
    """A file's text with each header pasted in once, so that CuPy's cache notices a change to any of them."""
    if file in seen:
        return ""
    seen.add(file)
    text = (Path(__file__).parent / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(\w+\.cuh)".*', lambda line: source(line[1], seen), text, flags=re.MULTILINE)


class Recent:
    """Values that were made from host arrays, which are known again by their contents."""

    def __init__(self, size: int) -> None:
        self.entries: collections.deque[tuple[Any, list[bytes], Any]] = collections.deque(maxlen=size)

    def find(self, kind: Any, *arrays: np.ndarray) -> Any:
        label = self.label(kind, arrays)
        for known, contents, value in tuple(self.entries):
            # startswith compares in place, which is many times faster than a copy or a hash.
            if known == label and all(map(bytes.startswith, contents, map(np.ascontiguousarray, arrays))):  # type: ignore[arg-type]
                return value
        return None

    def keep(self, value: Any, kind: Any, *arrays: np.ndarray) -> Any:
        self.entries.appendleft((self.label(kind, arrays), [x.tobytes() for x in arrays], value))
        return value

    @staticmethod
    def label(kind: Any, arrays: Sequence[np.ndarray]) -> Any:
        """A value holds addresses on one GPU, so the GPU's number is part of its label."""
        return kind, cupy.cuda.runtime.getDevice(), [(x.dtype, x.shape) for x in arrays]


_uploads = Recent(32)


def upload(host: np.ndarray, dtype: Any = None) -> Array:
    """A copy on the GPU, to be read only. The same offsets and keys come to every layer, and travel once."""
    if host.nbytes > 1 << 20:
        return cupy.asarray(host, dtype, order="C")
    wanted = host.dtype if dtype is None else np.dtype(dtype)
    found = _uploads.find(wanted, host)
    if found is None:
        found = _uploads.keep(cupy.asarray(host, wanted, order="C"), wanted, host)
    return found


def dense(x: Array, dtype: np.dtype | None = None) -> Array:
    """x, or None, as a kernel reads it: row after row, from an address that allows 16-byte loads.

    Give a gradient the `dtype` of its output: one that met a wider tensor on its way comes back wider.
    """
    if dtype is not None and x.dtype != dtype:
        return x.astype(dtype, order="C")
    return x if x is None or (x.flags.c_contiguous and not x.data.ptr % 16) else x.copy()


def dropout_arguments(noise: Any) -> tuple[Array, int, int, float]:
    """What DROPOUT in common.cuh declares."""
    if noise is None:
        return None, 0, 0, 1.0
    tape = RECORDING.get()
    if tape is not None and noise.keys is tape.batch.keys:
        keys = tape.feed("keys", lambda batch: np.asarray(batch.keys, np.uint32))
    else:
        keys = upload(noise.keys, np.uint32)
    return keys, int(noise.site), noise.threshold, 1 / (1 - float(noise.rate))


def blocks(count: int, each: int) -> int:
    """How many blocks cover `count` things, at `each` to a block."""
    return -(-count // each)
