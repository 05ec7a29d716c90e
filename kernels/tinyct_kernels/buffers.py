"""Memory for the kernels' results, used again from batch to batch.

malloc gives large blocks back to the system, which then clears each page anew at its first touch: about a
seventh of a training step. The spare blocks are a list that the job owns, so they go when the job does.
"""

import contextlib
import contextvars
import math
from collections.abc import Iterator

import numpy as np

SMALL, LINE = 1 << 16, 64  # bytes
_spare: contextvars.ContextVar[list[np.ndarray] | None] = contextvars.ContextVar("spare", default=None)


@contextlib.contextmanager
def reusing(spare: list[np.ndarray]) -> Iterator[None]:
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)


class _Lease:
    """The base of an array. Once that and all its views are gone, the block is spare again."""

    def __init__(self, block: np.ndarray, shape: tuple[int, ...], spare: list[np.ndarray]) -> None:
        self.block, self.spare, start = block, spare, -(-block.ctypes.data // LINE) * LINE
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": "f4", "data": (start, False)}

    def __del__(self) -> None:
        self.spare.append(self.block)


def empty(shape: tuple[int, ...]) -> np.ndarray:
    """Like np.empty, for float32."""
    size, spare = 4 * math.prod(shape) + LINE, _spare.get()
    if spare is None or size < SMALL:
        return np.empty(shape, np.float32)
    block = _take(spare, size, 1.5 * size)
    if block is None:
        _take(spare, size / 1.5, size)  # batches have grown, and a block that is a little short is of no use
        block = np.empty(size + size // 16, np.uint8)
    return np.asarray(_Lease(block, shape, spare))


def _take(spare: list[np.ndarray], least: float, most: float) -> np.ndarray | None:
    """The latest of such a size, as it may still be in the cache. Only a pop is atomic, so pop, then look."""
    for n in reversed(range(len(spare))):
        try:
            if least <= len(spare[n]) <= most:
                if least <= len(block := spare.pop(n)) <= most:
                    return block
                spare.append(block)
        except IndexError:  # another thread has shortened the list
            pass
    return None
