"""Bias, GELU or SiLU, and a gate: one launch forward; backward, one more to finish the bias's gradient."""

from tinyct_kernels.cuda.rows import Variants, served, shares, sweep
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, dense, empty
from tinyct_kernels.cuda.segments import sum_rows

VARIANTS = Variants("activation.cu")
KINDS = {"gelu": 0, "gelu_tanh": 1, "silu": 2}


def gelu(x: Array, bias: Array = None, /, *, approximate: str = "none") -> Result:
    return glu(x, bias, None, activation="gelu_tanh" if approximate == "tanh" else "gelu")


def silu(x: Array, bias: Array = None, /) -> Result:
    return glu(x, bias, None, activation="silu")


def glu(x: Array, bias: Array, up: Array, /, *, activation: str) -> Result:
    if activation not in KINDS or not served(x, bias) or (up is not None and up.dtype != x.dtype):
        return None
    width = x.shape[-1]
    rows = x.size // width
    program, packs = VARIANTS.pick(x.dtype, width)
    grid, inputs = sweep(rows, packs), (dense(x), dense(bias), dense(up), rows, width, KINDS[activation])
    y = empty(x.shape, x.dtype)
    program.forward(*grid, y, *inputs)

    def backward(dy: Array) -> tuple[Array, ...]:
        dx = empty(x.shape, x.dtype)
        dup = None if up is None else empty(x.shape, x.dtype)
        sums = None if bias is None else empty((shares(rows), width), FLOAT32)
        program.backward(*grid, dx, sums, dup, dense(dy, x.dtype), *inputs)
        dbias = None if bias is None else sum_rows(sums)
        return (dx, dbias) if up is None else (dx, dbias, dup)

    return y, backward
