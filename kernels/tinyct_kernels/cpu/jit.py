"""What the Numba kernels share: how they are compiled, their argument types, exp, and the random keys."""

import contextlib
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numba.extending
import numpy as np
from numba import types

from tinyct_kernels import pool
from tinyct_kernels.cpu.cache import KernelCache

F = np.float32  # a bare constant is float64 to Numba, and would halve the width of every vector
FLOAT32 = np.dtype(F)

# A kernel's annotations are its compiled signature. It writes only to those called Out.
Vector = Annotated[np.ndarray, types.Array(types.float32, 1, "C", readonly=True)]
Matrix = Annotated[np.ndarray, types.Array(types.float32, 2, "C", readonly=True)]
OutVector = Annotated[np.ndarray, types.float32[::1]]
OutMatrix = Annotated[np.ndarray, types.float32[:, ::1]]
Integers = Annotated[np.ndarray, types.Array(types.int64, 1, "C", readonly=True)]
Keys = Annotated[np.ndarray, types.Array(types.uint32, 1, "C", readonly=True)]
Float = Annotated[Any, types.float32]
Int = Annotated[int, types.int64]

# Sums may be regrouped, so that they vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
helper: Callable[[Any], Any] = numba.njit(**OPTIONS)
inlined: Callable[[Any], Any] = numba.njit(inline="always", **OPTIONS)  # a call would stop a loop vectorising
# Each row that is taken of an array costs an atomic count. A helper that allocates nothing can do without.
UNCOUNTED: dict[str, Any] = OPTIONS | {"_nrt": False}
borrowing: Callable[[Any], Any] = numba.njit(**UNCOUNTED)
IGNORING_NAN: dict[str, Any] = UNCOUNTED | {"fastmath": {"nnan", "nsz", "reassoc"}}
comparing: Callable[[Any], Any] = numba.njit(**IGNORING_NAN)
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile now, or load from the disk cache, so that a failure shows on import and not within a step."""
    hints = typing.get_type_hints(function, include_extras=True)
    signature = tuple(hint.__metadata__[0] for name, hint in hints.items() if name != "return")
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("Numba's DISABLE_JIT is set")
    compiled: Any = numba.njit(**OPTIONS)(function)
    with contextlib.suppress(RuntimeError, OSError):  # no writable folder: compile for this process alone
        compiled._cache = KernelCache(function)  # as cache=True does, with Numba's own class
    compiled.compile(signature)
    compiled.disable_compile()
    return compiled


@intrinsic
def wide(context: Any) -> Any:
    """Let the calling function's loops use the widest vectors. On Intel's cores LLVM would stop at half."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own add would refuse
        return context.get_dummy_value()

    return types.void(), generate


def serves(*arrays: np.ndarray | None) -> bool:
    for x in arrays:  # noqa: SIM110  (every op asks, and a generator takes twice as long)
        if x is not None and not (isinstance(x, np.ndarray) and x.dtype == FLOAT32 and x.size):
            return False
    return True


def each(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """pool.run, for a kernel that calls no BLAS. On one new token, the pool would be most of the time."""
    return [function(parts[0])] if len(parts) == 1 else pool.run(function, parts)


def rows_of(x: np.ndarray) -> np.ndarray:
    x = np.ascontiguousarray(x, FLOAT32)
    return x if x.ndim == 2 else x.reshape(-1, x.shape[-1])


def integers(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, np.int64)


def unpack(noise: Any, rows: slice = slice(None)) -> tuple[np.ndarray, int, int, float]:
    """Dropout as (keys, site, threshold, scale). A threshold of 0 means none."""
    if not noise:
        return np.empty(0, np.uint32), 0, 0, 1.0
    return (
        np.ascontiguousarray(noise.keys[rows], np.uint32),
        noise.site,
        noise.threshold,
        1 / (1 - noise.rate),
    )


@helper
def fold(key: Any, n: Any) -> Any:
    """The n-th child of a key: tinyct/autograd/noise.py."""
    h = np.uint32(np.uint32(key) + np.uint32(n + 1) * np.uint32(0x9E3779B9))
    h = np.uint32(np.uint32(h ^ (h >> np.uint32(16))) * np.uint32(0x7FEB352D))
    h = np.uint32(np.uint32(h ^ (h >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(h ^ (h >> np.uint32(16)))


@borrowing
def drop(x: Any, key: Any, threshold: Any, scale: Any, y: Any) -> None:
    """y = dropout of the row x, whose key is given."""
    wide()
    for n in range(len(x)):
        y[n] = x[n] * (scale if fold(key, n) >= np.uint32(threshold) else F(0))


@intrinsic
def _two_to_the(context: Any, n: Any) -> Any:
    """2**n for a whole float32 n. Adding 2**23 puts n + 127 in the low bits, to shift into the exponent."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (n,), int32 = arguments, context.get_value_type(types.int32)
        bits = builder.bitcast(builder.fadd(n, n.type(2.0**23 + 127)), int32)
        return builder.bitcast(builder.shl(bits, int32(23)), n.type)

    return types.float32(types.float32), generate


@inlined
def exp(x: Any) -> Any:
    """exp for x up to 88, to about 2e-7, in a form that vectorises: 2**n times a Taylor series."""
    n = np.floor(x * F(1.4426950408889634) + F(0.5))
    r = x - n * F(0.6931471805599453)
    series = F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * series)))
    return F(0) if x < F(-87) else series * _two_to_the(n)


# Sums are inlined: with Numba 0.60, a call to one gives other bits once its kernel comes from the cache.
@inlined
def total(x: Any) -> Any:
    result = F(0)
    for n in range(len(x)):
        result += x[n]
    return result


@inlined
def dot(x: Any, y: Any) -> Any:
    result = F(0)
    for n in range(len(x)):
        result += x[n] * y[n]
    return result


@comparing
def largest(x: Any) -> Any:
    """The maximum, and at least -1e30, so that it can be subtracted from -inf. It may pass over a NaN."""
    result = F(-1e30)
    for n in range(len(x)):
        result = x[n] if x[n] > result else result
    return result
