"""A linear layer on cuBLAS. Sums are in float32, and float32 operands are never cut down to TF32.

cuBLAS is called directly: `@` takes longer in Python than a small product does on the GPU, and it cannot
give the float32 gradient of bfloat16 operands.
"""

import cupy
import numpy as np

from tinyct_kernels.cuda.rows import WIDEST, Variants, served, sweep
from tinyct_kernels.cuda.runtime import BFLOAT16, FLOAT32, Array, Result, dense, empty, launch
from tinyct_kernels.cuda.segments import sum_rows

VARIANTS = Variants("linear.cu")

GEMM, HANDLE = cupy.cuda.cublas.gemmEx, cupy.cuda.device.get_cublas_handle
TYPES, SUM_IN_FLOAT32, DEFAULT_ALGORITHM = {FLOAT32: 0, BFLOAT16: 14}, 68, -1  # cuBLAS's numbers for them
FACTORS = np.array([0, 1], np.float32)  # which it takes by address
ZERO, ONE = FACTORS.ctypes.data, FACTORS[1:].ctypes.data


def linear(x: Array, weight: Array, bias: Array = None, /) -> Result:
    if not served(x, weight, bias) or len(weight) > WIDEST:
        return None
    x, weight, dtype, (width, inner) = dense(x), dense(weight), x.dtype, weight.shape
    rows, y = x.size // inner, empty((*x.shape[:-1], width), dtype)
    to_round, to_fill = 0 if dtype == FLOAT32 else inner, 0 if bias is None else rows
    rounded = empty(weight.shape, dtype) if to_round else weight
    program, packs = VARIANTS.pick(dtype, width)
    grid = sweep(max(to_round, to_fill), packs)
    program.prepare(*grid, rounded, weight, to_round, y, dense(bias), to_fill, width)
    launch(multiply, y, x, rounded, rows, inner, width, "b", bias is not None)

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dy, dx, dweight = dense(dy, dtype), empty(x.shape, dtype), empty(weight.shape, FLOAT32)
        launch(multiply, dx, dy, rounded, rows, width, inner, "", False)
        launch(multiply, dweight, dy, x, width, rows, inner, "a", False)
        return dx, dweight, None if bias is None else sum_rows(dy)

    return y, backward


def multiply(c: Array, a: Array, b: Array, m: int, k: int, n: int, flip: str, add: bool) -> None:
    """Set c (m, n) to a (m, k) @ b (k, n), or `add` that to it. `flip` names an operand stored transposed."""
    flip_a, flip_b = flip == "a", flip == "b"
    # cuBLAS reads by columns, so it sees every matrix transposed, and is asked for cᵀ = bᵀ aᵀ.
    left = b.data.ptr, TYPES[b.dtype], k if flip_b else n
    right = a.data.ptr, TYPES[a.dtype], m if flip_a else k
    out = ONE if add else ZERO, c.data.ptr, TYPES[c.dtype], n
    GEMM(HANDLE(), flip_b, flip_a, n, m, k, ONE, *left, *right, *out, SUM_IN_FLOAT32, DEFAULT_ALGORITHM)
