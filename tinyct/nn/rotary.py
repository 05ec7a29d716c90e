"""RoPE (Su et al. 2021): a query or a key is rotated by an angle that grows with its position.

The dot product of two then depends on their distance alone. A head of size D is D/2 pairs of features, and
each pair turns at its own frequency.
"""

from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import rotate
from tinyct.backend import Array, to_device
from tinyct.nn.config import Config


class Rotation(NamedTuple):
    """The RoPE angles of each token of a batch, shared by every layer that has the same base."""

    cos: Array  # (T, D/2)
    sin: Array

    @staticmethod
    def at(positions: np.ndarray, base: float, c: Config, device: str, is_slowed: bool = True) -> "Rotation":
        """Compute the angles, always in float32: half precision cannot tell position 1,000 from 1,001."""
        angles = positions.astype(np.float32)[:, None] * frequencies(base, c, is_slowed)  # (T, D/2)
        return Rotation(to_device(np.cos(angles), device), to_device(np.sin(angles), device))

    def __call__(self, x: Tensor) -> Tensor:
        return rotate(x, cos=self.cos, sin=self.sin)


def frequencies(base: float, c: Config, is_slowed: bool = True) -> np.ndarray:
    """Return radians per position (D/2,), rounded at each step as they were when the checkpoints trained."""
    exponents = np.arange(0, c.head_width, 2, dtype=np.float32) / c.head_width
    full = 1 / (base ** exponents.astype(np.float64)).astype(np.float32)
    slowed = full / (c.rope_slowdown if is_slowed else 1)
    if not c.rope_ramp:
        return slowed
    # A pair that makes many turns within the first training's length keeps its frequency, and one that makes
    # few is slowed. Between the two, the frequencies are mixed.
    length, few, many = c.rope_ramp
    turns = length * full / (2 * np.pi)
    kept = np.clip((turns - few) / (many - few), 0, 1)
    return kept * full + (1 - kept) * slowed
