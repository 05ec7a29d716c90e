"""Randomness as a pure function of where it is used.

A key is 32 random bits, and `fold(key, n)` is its n-th child. A dropout decision is the leaf at

    seed -> step -> example in the global batch -> view -> token -> site -> feature
                                                                         -> head -> key position

So no generator has state and no mask is stored: a batch can be split over threads, chunks or
machines, run again, or resumed, on any device, and each element meets the same decision.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError


def fold(key: Array | int, n: Array | int) -> Array:
    """The n-th child of each key, broadcast, as a uint32 array. All arithmetic wraps."""
    xp = array_module(key)
    key = xp.atleast_1d(xp.asarray(key)).astype(np.uint32)
    n = xp.atleast_1d(xp.asarray(n)).astype(np.uint32)
    h = key + (n + np.uint32(1)) * np.uint32(0x9E3779B9)  # 2**32 / the golden ratio spreads the children
    h = (h ^ (h >> np.uint32(16))) * np.uint32(0x7FEB352D)  # Wellons's lowbias32 mixer
    h = (h ^ (h >> np.uint32(15))) * np.uint32(0x846CA68B)
    return h ^ (h >> np.uint32(16))


class Noise(NamedTuple):
    """Dropout at one site of a model."""

    keys: np.ndarray  # (T,) uint32 on the host, one for each token
    site: int  # which of the model's dropouts this is
    rate: float  # the probability of dropping an element

    @staticmethod
    def at(keys: np.ndarray | None, site: int, rate: float) -> "Noise | None":
        """None, which ops take as no dropout, when there are no keys (evaluation) or the rate is 0."""
        if not 0 <= rate < 1:
            raise TinyctError(f"a dropout rate is at least 0 and below 1, not {rate}")
        if keys is None or rate == 0:
            return None
        return Noise(keys, site, rate)

    @property
    def threshold(self) -> int:
        """An element is dropped when its key is below this."""
        return int(self.rate * 2**32)

    def mask(self, xp: ModuleType, dtype: DTypeLike, *sizes: int | range, rows: slice = slice(None)) -> Array:
        """(T, *sizes): 0 where an element is dropped, and elsewhere 1 / (1 - rate), which keeps the mean.

        A range in place of a size gives only that part of the axis.
        """
        keys = xp.asarray(fold(self.keys[rows], self.site))  # (T,)
        for size in sizes:
            children = xp.arange(size.start, size.stop) if isinstance(size, range) else xp.arange(size)
            keys = fold(keys[..., None], children)  # along a new axis
        kept = keys >= np.uint32(self.threshold)
        return kept.astype(dtype) * (1 / (1 - self.rate))
