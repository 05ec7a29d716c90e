"""Scaling and cutting images. Pixels are uint8 (N, H, W, 3); images are (N, 3, H, W), from 0 to 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.backend import Array, array_module


def as_images(pixels: Array) -> Array:
    return pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255


def resampling(start: Array, length: Array, old: int, new: int) -> Array:
    """Return matrices (N, new, old) that scale each image's span of the `old` pixels to `new` pixels.

    A new pixel averages the old ones under a triangle, which widens when shrinking so that none is missed.
    """
    xp = array_module(start)
    step = (length / new).astype(np.float32)[:, None, None]  # (N, 1, 1): old pixels to a new one
    start = start.astype(np.float32)[:, None, None]
    new_centres = start + step * (xp.arange(new, dtype=np.float32)[:, None] + 0.5)  # (N, new, 1)
    old_centres = xp.arange(old, dtype=np.float32) + 0.5  # (old,)
    radius = xp.maximum(step, 1)
    weights = xp.maximum(radius - xp.abs(old_centres - new_centres), 0)
    return weights / weights.sum(axis=2, keepdims=True)


def filtered(images: Array, down: Array, across: Array) -> Array:
    """Apply to each image a matrix along its columns, and one along its rows."""
    return down[:, None] @ images @ array_module(images).ascontiguousarray(across.swapaxes(1, 2))[:, None]


def squares(pictures: Sequence[Any], side: int) -> np.ndarray:
    """Return the centre crop of each picture, resized, as (N, side, side, 3) uint8."""
    pixels = np.empty((len(pictures), side, side, 3), np.uint8)
    for n, picture in enumerate(pictures):
        x = picture.read(side)
        H, W = x.shape[:2]
        size = min(H, W)
        top = (H - size) // 2
        left = (W - size) // 2
        x = x[top : top + size, left : left + size]
        if size != side:
            matrix = resampling(np.zeros(1), np.full(1, size), size, side)
            x = np.rint(255 * filtered(as_images(x[None]), matrix, matrix)[0]).transpose(1, 2, 0)
        pixels[n] = x
    return pixels


def patches(x: Array, size: int) -> Array:
    """Cut (N, S, S, C) into (N, rows, columns, size, size, C). Each patch covers half of the next."""
    xp = array_module(x)
    at = xp.arange(0, x.shape[1] - size + 1, size // 2)[:, None] + xp.arange(size)  # (rows, size)
    return x[:, at[:, None, :, None], at[None, :, None, :]]
