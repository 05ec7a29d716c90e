"""A matrix product for operands so small that a call to BLAS would cost more than the arithmetic."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tinyct_kernels.cpu.jit import helper, intrinsic

ROWS, LANES = 4, 16  # a tile of the result that stays in registers: eight of AVX2's sixteen


@intrinsic
def _tile(context: Any, a: Any, b: Any, c: Any, i: Any, j: Any) -> Any:
    """c[i : i + ROWS, j : j + LANES] += a[i : i + ROWS] @ b[:, j : j + LANES], in LLVM's portable vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [context.make_array(t)(context, builder, x) for t, x in zip(signature.args[:3], arguments)]
        (i, j), (A, B, C) = arguments[3:], range(3)
        vector, int32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        everywhere = ir.Constant(ir.VectorType(int32, LANES), None)

        def element(which: int, *at: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, signature.args[which], arrays[which], at)

        def lanes(which: int, *at: Any) -> Any:
            return builder.bitcast(element(which, *at), vector.as_pointer())

        rows = [builder.add(i, i.type(n)) for n in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, builder.load(lanes(C, row, j), align=4)) for row in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[A].shape, 1)) as loop:
            right = builder.load(lanes(B, loop.index, j), align=4)
            for row, total in zip(rows, sums):
                left = builder.insert_element(
                    vector(None), builder.load(element(A, row, loop.index)), int32(0)
                )
                term = builder.fmul(builder.shuffle_vector(left, left, everywhere), right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(rows, sums):
            builder.store(builder.load(total), lanes(C, row, j), align=4)
        return context.get_dummy_value()

    return types.void(a, b, c, types.intp, types.intp), generate


@helper
def add_product(a: Any, b: Any, c: Any) -> None:
    """c += a @ b, where c is whole tiles, and b and c are C-contiguous."""
    for j in range(0, c.shape[1], LANES):
        for i in range(0, c.shape[0], ROWS):
            _tile(a, b, c, i, j)


@helper
def round_up(n: Any, multiple: Any) -> Any:
    return (n + multiple - 1) // multiple * multiple
