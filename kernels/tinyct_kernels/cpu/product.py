"""A matrix product for operands so small that a call to BLAS would cost more than the arithmetic."""

from typing import Any

from numba import types
from numba.core import cgutils

from tinyct_kernels.cpu.jit import borrowing, helper, intrinsic
from tinyct_kernels.cpu.vectors import AVX512, LANES, Arrays

ROWS = 4  # by LANES, a tile of the result that stays in registers: eight of AVX2's sixteen


def _tile(vectors: int) -> Any:
    """c[i : i + ROWS, j : j + width] += a[i : i + ROWS] @ b[:, first + j :][:, :width], `vectors` wide."""

    @intrinsic
    def tile(context: Any, a: Any, b: Any, c: Any, i: Any, j: Any, first: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            at, (A, B, C) = Arrays(context, builder, signature, arguments), range(3)
            i, j, first = arguments[3:]
            rows = [builder.add(i, i.type(n)) for n in range(ROWS)]
            columns = [builder.add(j, j.type(n * LANES)) for n in range(vectors)]
            sums = {
                (r, n): cgutils.alloca_once_value(builder, at.load(C, r, n)) for r in rows for n in columns
            }
            with cgutils.for_range(builder, at.length(A, 1)) as loop:
                lefts = {row: at.spread(A, row, loop.index) for row in rows}
                rights = {n: at.load(B, loop.index, builder.add(first, n)) for n in columns}
                for (row, n), total in sums.items():
                    at.add_product(total, lefts[row], rights[n])
            for place, total in sums.items():
                at.store(builder.load(total), C, *place)
            return context.get_dummy_value()

        return types.void(a, b, c, *[types.intp] * 3), generate

    return tile


_one, _two = _tile(1), _tile(2)


@borrowing
def add_product(a: Any, b: Any, c: Any, first: Any) -> None:
    """c += a @ b, from b's `first` column on. c is whole tiles, and b and c are C-contiguous."""
    paired = (
        c.shape[1] // (2 * LANES) * 2 * LANES if AVX512 else 0
    )  # it takes eight sums to hide their latency
    for j in range(0, paired, 2 * LANES):
        for i in range(0, c.shape[0], ROWS):
            _two(a, b, c, i, j, first)
    for j in range(paired, c.shape[1], LANES):
        for i in range(0, c.shape[0], ROWS):
            _one(a, b, c, i, j, first)


@helper
def round_up(n: Any, multiple: Any) -> Any:
    return (n + multiple - 1) // multiple * multiple
