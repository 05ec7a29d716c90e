"""Dropout, residual and layer norm: one launch forward; backward, two more to finish the parameters' sums."""

from typing import Any

import cupy

from tinyct_kernels.cuda.rows import Variants, served, shares
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, blocks, dense, dropout_arguments
from tinyct_kernels.cuda.segments import sum_rows

VARIANTS = Variants("layer_norm.cu")


def layer_norm(
    x: Array, weight: Array, bias: Array, residual: Array = None, /, *, eps: float = 1e-12, noise: Any = None
) -> Result:
    if not served(x, weight, bias) or (residual is not None and residual.dtype != x.dtype):
        return None
    shape, dtype, width = x.shape, x.dtype, x.shape[-1]
    program, packs = VARIANTS.pick(dtype, width)
    rows, threads = x.size // width, 32 * blocks(packs, 32)
    if threads > 1024:
        return None
    inputs = dense(weight), dense(x), dense(residual), width, *dropout_arguments(noise)
    y, moments = cupy.empty(shape, dtype), cupy.empty((rows, 2), FLOAT32)
    program.forward(rows, threads, y, moments, dense(bias), float(eps), *inputs)

    def backward(dy: Array) -> tuple[Array, Array, Array, Array]:
        count, dx = shares(rows), cupy.empty(shape, dtype)
        dweight, dbias = cupy.empty((count, width), FLOAT32), cupy.empty((count, width), FLOAT32)
        # Without dropout, x and the residual have one gradient.
        dresidual = None if residual is None or noise is None else cupy.empty(shape, dtype)
        program.backward(
            count, threads, dx, dresidual, dweight, dbias, dense(dy, dtype), moments, rows, *inputs
        )
        return dx, sum_rows(dweight), sum_rows(dbias), dx if dresidual is None else dresidual

    return y, backward
