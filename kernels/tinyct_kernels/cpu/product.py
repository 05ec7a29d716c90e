"""A matrix product for operands so small that a call to BLAS would cost more than the arithmetic."""

from typing import Any

from numba import types
from numba.core import cgutils

from tinyct_kernels.cpu.jit import helper, intrinsic
from tinyct_kernels.cpu.vectors import LANES, Arrays

ROWS = 4  # by LANES, a tile of the result that stays in registers: eight of AVX2's sixteen


@intrinsic
def _tile(context: Any, a: Any, b: Any, c: Any, i: Any, j: Any) -> Any:
    """c[i : i + ROWS, j : j + LANES] += a[i : i + ROWS] @ b[:, j : j + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, (A, B, C), (i, j) = Arrays(context, builder, signature, arguments), range(3), arguments[3:]
        rows = [builder.add(i, i.type(n)) for n in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, at.load(C, row, j)) for row in rows]
        with cgutils.for_range(builder, at.length(A, 1)) as loop:
            right = at.load(B, loop.index, j)
            for row, total in zip(rows, sums):
                at.add_product(total, at.spread(A, row, loop.index), right)
        for row, total in zip(rows, sums):
            at.store(builder.load(total), C, row, j)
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
