"""Dropout and the residual connection: one launch each way."""

from typing import Any

from tinyct_kernels.cuda.rows import Variants, served, sweep
from tinyct_kernels.cuda.runtime import Array, Result, dense, dropout_arguments, empty

VARIANTS = Variants("dropout.cu")


def dropout(x: Array, residual: Array = None, /, *, noise: Any) -> Result:
    if not served(x) or (residual is not None and residual.dtype != x.dtype):
        return None
    shape, dtype, drawn = x.shape, x.dtype, dropout_arguments(noise)
    rows, width = x.size // shape[-1], shape[-1]
    program, packs = VARIANTS.pick(dtype, width)

    def drop(a: Array, added: Array = None) -> Array:
        y = empty(shape, dtype)
        program.drop(*sweep(rows, packs), y, dense(a, dtype), dense(added), rows, width, *drawn)
        return y

    def backward(dy: Array) -> tuple[Array, Array]:
        dy = dense(dy, dtype)
        return dy if noise is None else drop(dy), dy

    return drop(x, residual), backward
