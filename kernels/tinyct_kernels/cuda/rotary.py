"""Rotary positions: one launch each way."""

import cupy

from tinyct_kernels.cuda.rows import Variants, served, sweep
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, dense, empty

VARIANTS = Variants("rotary.cu")


def rotate(x: Array, /, *, cos: Array, sin: Array) -> Result:
    if not served(x):
        return None
    (rows, width), half, dtype = x.shape, cos.shape[1], x.dtype
    angles = [dense(cupy.asarray(each), FLOAT32) for each in (cos, sin)]
    program, packs = VARIANTS.pick(dtype, half)
    grid = sweep(rows, packs * width // (2 * half))

    def turn(a: Array, way: float) -> Array:
        y = empty((rows, width), dtype)
        program.turn(*grid, y, dense(a, dtype), *angles, way, rows, width // 2, half)
        return y

    return turn(x, 1.0), lambda dy: (turn(dy, -1.0),)
