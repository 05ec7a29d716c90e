"""Bias and GELU: one launch forward; backward, one more to finish the bias's gradient."""

import cupy

from tinyct_kernels.cuda.rows import Variants, served, shares, sweep
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, dense
from tinyct_kernels.cuda.segments import sum_rows

VARIANTS = Variants("gelu.cu")


def gelu(x: Array, bias: Array = None, /, *, approximate: str = "none") -> Result:
    if not served(x, bias):
        return None
    width = x.shape[-1]
    rows = x.size // width
    program, packs = VARIANTS.pick(x.dtype, width)
    grid, inputs = sweep(rows, packs), (dense(x), dense(bias), rows, width, approximate == "tanh")
    y = cupy.empty(x.shape, x.dtype)
    program.forward(*grid, y, *inputs)

    def backward(dy: Array) -> tuple[Array, Array]:
        dx = cupy.empty(x.shape, x.dtype)
        dbias = None if bias is None else cupy.empty((shares(rows), width), FLOAT32)
        program.backward(*grid, dx, dbias, dense(dy, x.dtype), *inputs)
        return dx, None if bias is None else sum_rows(dbias)

    return y, backward
