"""Products in bfloat16. The reference op is in tinyct/autograd/low_precision.py.

Two neighbouring terms of a sum are rounded, and share one word of 32 bits. One instruction multiplies two
such pairs and adds both products to a float32. So a product of paired operands is panels.py's, at half the
depth. The words lie in float32 arrays, which panels.py only copies.
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import Int
from tinyct_kernels.cpu.vectors import AVX512_BF16, INT32, LANES, VECTOR, Arrays

Bits = Annotated[np.ndarray, types.Array(types.uint32, 2, "C", readonly=True)]
OutBits = Annotated[np.ndarray, types.uint32[:, ::1]]
U, WORDS = np.uint32, ir.VectorType(INT32, LANES)


def add_products(at: Arrays, total: Any, left: Any, right: Any) -> None:
    """`total` points to a vector. Without the instruction, which is only so in tests, it is spelt out."""
    builder = at.builder
    words = [builder.bitcast(x, WORDS) for x in (left, right)]
    if AVX512_BF16:
        kind = ir.FunctionType(VECTOR, [VECTOR, WORDS, WORDS])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
        builder.store(builder.call(instruction, [builder.load(total), *words]), total)
        return
    upper = [builder.and_(word, WORDS([-(1 << 16)] * LANES)) for word in words]
    lower = [builder.shl(word, WORDS([16] * LANES)) for word in words]
    for halves in upper, lower:
        at.add_product(total, *(builder.bitcast(half, VECTOR) for half in halves))


@jit.inlined
def _rounded(bits: Any) -> Any:
    """The upper half of a float32, rounded."""
    is_nan = U(bits & U(0x7FFFFFFF)) > U(0x7F800000)
    return U(0x7FC0) if is_nan else U(U(bits + U(0x7FFF) + U(U(bits >> U(16)) & U(1))) >> U(16))


@jit.kernel
def _pair(x: Bits, along_rows: Int, first: Int, stop: Int, y: OutBits) -> None:
    """Rows first:stop of y. A last term that has no neighbour is paired with 0."""
    jit.wide()
    for i in range(first, stop):
        out = y[i]
        if along_rows:
            row = x[i]
            for j in range(len(row) // 2):
                out[j] = _rounded(row[2 * j]) | U(_rounded(row[2 * j + 1]) << U(16))
            if len(row) % 2:
                out[-1] = _rounded(row[-1])
        elif 2 * i + 1 < len(x):
            row, below = x[2 * i], x[2 * i + 1]
            for j in range(len(out)):
                out[j] = _rounded(row[j]) | U(_rounded(below[j]) << U(16))
        else:
            for j in range(len(out)):
                out[j] = _rounded(x[2 * i, j])


def paired(x: np.ndarray, axis: int) -> np.ndarray:
    """x is a matrix or the transpose of one, and so is the result. That axis is half as long in it."""
    if not x.flags.c_contiguous:
        return paired(np.ascontiguousarray(x.T), 1 - axis).T
    y = empty(tuple((n + 1) // 2 if which == axis else n for which, n in enumerate(x.shape)))
    bits, out = x.view(U), y.view(U)
    pool.run(lambda part: _pair(bits, axis, part.start, part.stop, out), pool.parts(len(y), x.size / 4))
    return y
