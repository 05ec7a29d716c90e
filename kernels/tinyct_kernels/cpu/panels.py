"""y = a @ b + bias for a layer's shapes, on a processor with AVX2 or AVX-512.

BLAS copies both operands, clears y and then adds to it, which tells when a layer is only a few hundred wide.
Here only b is copied, into panels WIDE columns across that stay in the second cache. Each tile of y starts
as the bias, is summed in registers, and is written once for every DEEP terms. If a is given as its transpose,
as for a weight's gradient, TALL of its rows at a time are turned back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from tinyct_kernels.cpu import bfloat16
from tinyct_kernels.cpu.jit import Int, Matrix, OutMatrix, Vector, intrinsic, kernel
from tinyct_kernels.cpu.vectors import AVX2, AVX512, LANES, Arrays, aligned, turn

ROWS, WIDE = 6, LANES * (4 if AVX512 else 1)  # a tile of y: three quarters of the registers
DEEP, PANELS = 384 if AVX512 else 192, 384 // WIDE  # of b at a time: 576 or 288 KB
TALL = 6 * LANES  # whole tiles, and whole squares to turn


def serves(a: np.ndarray, b: np.ndarray) -> bool:
    """With few rows, copying b would be most of the work. With AVX2, BLAS is as fast at the gradients."""
    forward = a.flags.c_contiguous and b.flags.f_contiguous
    if b.shape[1] % WIDE or not (len(a) >= 64 if AVX512 else AVX2 and forward and len(a) >= 256):
        return False
    if not a.flags.c_contiguous:
        return a.flags.f_contiguous and b.flags.c_contiguous and len(a) % LANES == 0
    return b.flags.c_contiguous or (b.flags.f_contiguous and len(b) % LANES == 0)


def _tile_of(add: Callable[..., None]) -> Any:
    @intrinsic
    def tile(context: Any, a: Any, panel: Any, start: Any, y: Any, i: Any, j: Any, k: Any, step: Any) -> Any:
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
                        add(at, total, left, right)
            for row, totals in zip(rows, sums):
                for n, total in zip(columns, totals):
                    at.store(builder.load(total), Y, row, builder.add(j, n))
            return context.get_dummy_value()

        return types.void(a, panel, start, y, *[types.intp] * 4), generate

    return tile


_tile, _paired_tile = _tile_of(Arrays.add_product), _tile_of(bfloat16.add_products)


@kernel
def multiply(
    a: Matrix, a_turned: Int, b: Matrix, b_turned: Int, bias: Vector, y: OutMatrix,
    top: Int, bottom: Int, first: Int, stop: Int, paired: Int,
) -> None:  # fmt: skip
    """y[top:bottom, first:stop]. An operand that is `turned` is given as its transpose.

    If they are `paired`, each element is two terms of a sum: see bfloat16.py.
    """
    room, K = aligned(PANELS * DEEP * WIDE), b.shape[b_turned]
    strip = aligned(TALL * (DEEP + LANES))[: TALL * (DEEP + LANES)].reshape(TALL, -1)
    for j in range(first, stop, PANELS * WIDE):
        for k in range(0, K, DEEP):
            count, depth = min(PANELS, (stop - j) // WIDE), min(DEEP, K - k)
            panels = room[: count * depth * WIDE].reshape(count, depth, WIDE)
            if b_turned:
                for n in range(0, count * WIDE, LANES):
                    for d in range(0, depth, LANES):
                        turn(b, panels[n // WIDE], j + n, k + d, d, n % WIDE)
            else:
                for d in range(depth):
                    for p in range(count):
                        source, target = b[k + d, j + p * WIDE :], panels[p, d]
                        for n in range(WIDE):
                            target[n] = source[n]
            for i in range(top, bottom, TALL):
                out = y[i : min(i + TALL, bottom)]
                left, offset = (strip[: len(out)], 0) if a_turned else (a[i : i + len(out)], k)
                for d in range(0, depth * a_turned, LANES):
                    for n in range(0, len(out), LANES):
                        turn(a, strip, k + d, i + n, n, d)
                start = out if k else bias.reshape(1, -1)
                for row in range(0, len(out), ROWS):
                    for p in range(count):
                        if paired:
                            _paired_tile(left, panels[p], start, out, row, j + p * WIDE, offset, min(k, 1))
                        else:
                            _tile(left, panels[p], start, out, row, j + p * WIDE, offset, min(k, 1))
