"""y = a @ b + bias for a layer's shapes, on a processor with AVX-512.

BLAS copies both operands, clears y and then adds to it, which tells when a layer is only a few hundred wide.
Here only b is copied, into panels WIDE columns across that stay in the second cache. Each tile of y starts
as the bias, is summed in registers, and is written once for every DEEP terms.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from tinyct_kernels.cpu.jit import Int, Matrix, OutMatrix, Vector, intrinsic, kernel
from tinyct_kernels.cpu.vectors import AVX512, LANES, Arrays, aligned, turn

ROWS, WIDE = 6, 4 * LANES  # a tile of y: 24 of the 32 registers
DEEP, PANELS = 384, 4  # of b at a time: 384 KB
AVAILABLE = AVX512


def serves(a: np.ndarray, b: np.ndarray, y: np.ndarray) -> bool:
    """With few rows, copying b would be most of the work."""
    whole = a.shape[1] % LANES == 0 and y.shape[1] % WIDE == 0
    return AVAILABLE and whole and len(a) >= 64 and a.flags.c_contiguous and b.flags.c_contiguous


@intrinsic
def _tile(context: Any, a: Any, panel: Any, start: Any, y: Any, i: Any, j: Any, k: Any, step: Any) -> Any:
    """y[i:, j:] = start[step * i :, j:] + a[i:, k:] @ panel, for one tile. The last row may repeat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = Arrays(context, builder, signature, arguments)
        (A, PANEL, START, Y), (i, j, k, step) = range(4), arguments[4:]
        rows = at.clipped(i, ROWS, A)
        columns = [j.type(n) for n in range(0, WIDE, LANES)]
        starts = [
            [at.load(START, builder.mul(row, step), builder.add(j, n)) for n in columns] for row in rows
        ]
        sums = [[cgutils.alloca_once_value(builder, vector) for vector in row] for row in starts]
        with cgutils.for_range(builder, at.length(PANEL)) as loop:
            rights = [at.load(PANEL, loop.index, n) for n in columns]
            for row, totals in zip(rows, sums):
                left = at.spread(A, row, builder.add(k, loop.index))
                for right, total in zip(rights, totals):
                    at.add_product(total, left, right)
        for row, totals in zip(rows, sums):
            for n, total in zip(columns, totals):
                at.store(builder.load(total), Y, row, builder.add(j, n))
        return context.get_dummy_value()

    return types.void(a, panel, start, y, *[types.intp] * 4), generate


@kernel
def multiply(a: Matrix, b: Matrix, turned: Int, bias: Vector, y: OutMatrix, first: Int, stop: Int) -> None:
    """Columns first:stop of y. If `turned`, b is given as its transpose."""
    room = aligned(PANELS * DEEP * WIDE)
    for j in range(first, stop, PANELS * WIDE):
        for k in range(0, a.shape[1], DEEP):
            count, depth = min(PANELS, (stop - j) // WIDE), min(DEEP, a.shape[1] - k)
            panels = room[: count * depth * WIDE].reshape(count, depth, WIDE)
            if turned:
                for n in range(0, count * WIDE, LANES):
                    for d in range(0, depth, LANES):
                        turn(b, panels[n // WIDE], j + n, k + d, d, n % WIDE)
            else:
                for d in range(depth):
                    for p in range(count):
                        source, target = b[k + d, j + p * WIDE :], panels[p, d]
                        for n in range(WIDE):
                            target[n] = source[n]
            start = y if k else bias.reshape(1, -1)
            for i in range(0, len(a), ROWS):
                for p in range(count):
                    _tile(a, panels[p], start, y, i, j + p * WIDE, k, min(k, 1))
