"""What a pretrained model expects of a picture: scaled as in its training, cropped, and normalised.

The scaling gives Pillow's pixels exactly, since one level in 255 already shows in a vector.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

FIXED_POINT = 1 << 22  # Pillow's weights are whole multiples of 1 / this
BAND = 16  # new pixels at a time; between them they see few of the old


def triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def cubic(distance: np.ndarray, a: float = -0.5) -> np.ndarray:
    """Return Keys' kernel, which is 1 at 0, and 0 at 1 and from 2 on. Its slope at 1 is `a`."""
    near = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    far = a * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    return np.select([distance < 1, distance < 2], [near, far])


FILTERS = {"bilinear": triangle, "bicubic": cubic}
REACH = 2  # no filter is wider


class Preprocessing(NamedTuple):
    scaled: int  # the side that a picture is scaled to
    keeps_aspect: bool  # whether that is only its shorter side
    filter: str
    side: int  # of the middle square that is then kept
    statistics: tuple[list[float], list[float]]  # each channel's mean and deviation, where white is 1

    def pixels(self, pictures: Sequence[Any]) -> np.ndarray:
        """Return the pictures scaled and cropped, as (N, side, side, 3) uint8."""
        pixels = np.empty((len(pictures), self.side, self.side, 3), np.uint8)
        for n, picture in enumerate(pictures):
            x = picture.read()
            H, W = x.shape[:2]
            height = self.scaled * H // min(H, W) if self.keeps_aspect else self.scaled
            width = self.scaled * W // min(H, W) if self.keeps_aspect else self.scaled
            if H - height > 2 * max(W - width, 0):  # each pass rounds, so the order is Pillow's too
                pixels[n] = self.across(self.down(x, height), width)
            else:
                pixels[n] = self.down(self.across(x, width), height)
        return pixels

    def across(self, x: np.ndarray, width: int) -> np.ndarray:
        return self.down(x.swapaxes(0, 1), width).swapaxes(0, 1)

    def down(self, x: np.ndarray, height: int) -> np.ndarray:
        """Scale x (H, W, 3) to a new height, and return the middle (side, W, 3). No other row is computed."""
        rows = []
        for seen, weights in bands(len(x), height, self.side, self.filter):
            mixed = np.tensordot(weights, x[seen].astype(np.float64, order="C"), axes=1)  # (BAND, W, 3)
            rows.append(np.clip(mixed + 0.5, 0, 255).astype(np.uint8))
        return np.concatenate(rows)


@functools.lru_cache(maxsize=8)  # the pictures of a data set are often of one size
def bands(old: int, new: int, kept: int, filter: str) -> list[tuple[slice, np.ndarray]]:
    """Return for each band of the middle `kept` new pixels the old pixels that it sees, and their weights."""
    step = old / new  # old pixels to a new one
    stretch = max(step, 1)  # the filter widens when shrinking, so that no pixel is missed
    all_centres = (np.arange(kept) + (new - kept) // 2 + 0.5) * step
    found = []
    for centres in np.split(all_centres, range(BAND, kept, BAND)):
        start = max(int(centres[0] - REACH * stretch), 0)
        stop = min(int(centres[-1] + REACH * stretch) + 1, old)
        distance = np.abs(np.arange(start, stop) + 0.5 - centres[:, None])  # (BAND, seen)
        weights = FILTERS[filter](distance / stretch)
        weights /= weights.sum(axis=1, keepdims=True)
        weights = np.trunc(weights * FIXED_POINT + np.copysign(0.5, weights)) / FIXED_POINT
        found.append((slice(start, stop), weights))
    return found


def interpolation(old: int, new: int) -> np.ndarray:
    """Return PyTorch's bicubic scaling of one axis, (new, old). It never widens, and repeats the edges."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.arange(-REACH, old + REACH)
    weights = cubic(np.abs(taps - centres[:, None]), a=-0.75)  # (new, taps)
    return weights @ np.eye(old)[np.clip(taps, 0, old - 1)]
