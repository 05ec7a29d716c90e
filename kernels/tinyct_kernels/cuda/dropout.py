"""Dropout: one launch each way."""

from typing import Any

import cupy

from tinyct_kernels.cuda.rows import Variants, served, sweep
from tinyct_kernels.cuda.runtime import Array, Result, dense, dropout_arguments

VARIANTS = Variants("dropout.cu")


def dropout(x: Array, /, *, noise: Any) -> Result:
    if noise is None or not served(x):
        return None
    (rows, width), dtype, drawn = x.shape, x.dtype, dropout_arguments(noise)
    program, packs = VARIANTS.pick(dtype, width)

    def drop(a: Array) -> Array:
        y = cupy.empty((rows, width), dtype)
        program.drop(*sweep(rows, packs), y, dense(a, dtype), rows, width, *drawn)
        return y

    return drop(x), lambda dy: (drop(dy),)
