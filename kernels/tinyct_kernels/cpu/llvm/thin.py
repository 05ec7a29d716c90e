"""y = x @ weightᵀ + bias for a few rows: one sentence, or one new token.

The time goes in reading the weight, so it is read once, where it lies, as dot products.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.llvm import native
from tinyct_kernels.cpu.llvm.native import LANES, LINE, Value, choose, loop, pick
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program, program

COLUMNS = 4
ROWS = 4 if LANES == 16 else 3  # of x in a tile, whose sums must fit the registers


def _tile(
    x: Value, w: Value, b: Value, y: Value, K: Value, M: Value, rows: int, ahead: Value, pace: Value
) -> Value:
    """`rows` by COLUMNS of y. Meanwhile it fetches from `ahead`, `pace` apart, and returns how far it got."""
    cells = [(i, j) for j in range(COLUMNS) for i in range(rows)]

    def add(k: Value, ahead: Value, *sums: Value) -> list[Value]:
        left, right = [x[K * i + k] for i in range(rows)], [w[K * j + k] for j in range(COLUMNS)]
        for _ in range(COLUMNS * LANES // LINE):
            native.prefetch(ahead := ahead + pace)
        return [ahead, *(total + left[i] * right[j] for total, (i, j) in zip(sums, cells))]

    ahead, *totals = loop(0, K, LANES, add, ahead, *[0.0] * len(cells))
    even, odd = (range(n, 2 * LANES, 2) for n in (0, 1))
    for i in range(rows):
        sums = totals[i::rows]
        for _ in range(LANES.bit_length() - 1):  # adding neighbouring lanes leaves one for each sum
            sums = [pick(u, v, even) + pick(u, v, odd) for u, v in zip(sums[::2], sums[1::2] or sums)]
        y[M * i] = pick(sums[0], sums[0], range(COLUMNS)) + b.read(0, COLUMNS)
    return ahead


def tiles(start: Value, end: Value, height: int, tile: Callable[..., Any], *state: Value) -> None:
    """Cover the rows with tiles of that height, and the last few with lower ones."""
    for rows in height, 2, 1:
        stop = end - (end - start) % rows
        state = (*loop(start, stop, rows, functools.partial(tile, rows), *state),)
        start = stop


@Kernel
def _multiply(
    x: Array, w: Array, b: Array, y: Array,
    N: Count, K: Count, M: Count, step: Count, pace: Count, t: Count,
) -> None:  # fmt: skip
    """Task t is `step` columns of y. The last tile steps back to fit.

    The tiles of COLUMNS columns share out the fetching of the next ones' weights, so memory is never idle.
    """

    def columns(wanted: Value) -> None:
        j = choose(wanted, "lt", M - COLUMNS)

        def tile(rows: int, i: Value, ahead: Value) -> list[Value]:
            return [_tile(x + i * K, w + j * K, b + j, y + i * M + j, K, M, rows, ahead, pace)]

        tiles(native.lift(0), N, ROWS, tile, w + (j + COLUMNS) * K)

    loop(t * step, choose(t * step + step, "lt", M), COLUMNS, columns)


class Thin:
    """How a program multiplies by a float32 weight, which is one array. int8.Packed has the same methods."""

    @staticmethod
    def shape_of(weight: Place) -> tuple[int, ...]:
        return weight.shape

    @staticmethod
    def serves(N: int, M: int, K: int) -> bool:
        return N > 0 and M >= COLUMNS and K % LANES == 0

    @staticmethod
    def prepare(p: Program, x: Place) -> Place:
        return x

    @staticmethod
    def multiply(p: Program, x: Place, weight: Sequence[Place], bias: Place, y: Place) -> None:
        (N, K), (_, M) = x.shape, y.shape
        tasks, step = p.share(M, COLUMNS)
        pace = math.ceil(LINE / math.ceil(N / ROWS))
        p.add(_multiply, tasks, x, *weight, bias, y, N, K, M, step, pace)


@program
def product(p: Program, x: Place, bias: Place, y: Place, *weight: Place, kind: Any) -> None:
    """`kind` is Thin, panels.Panels, panels.Paired or int8.Packed."""
    M, K = kind.shape_of(weight[0])
    if kind.serves(x.shape[0], M, K):
        p.expect(M * K)
        kind.multiply(p, kind.prepare(p, x), weight, bias, y)


def thin(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None, kind: type[Thin] = Thin) -> Any:
    """The op `linear`, with no backward pass: ../linear.py adds one."""
    M, K = weight.shape
    bias = np.zeros(M, np.float32) if bias is None else bias
    if not (x.size and native.serves(K, x, weight, bias)):
        return None
    y = empty((x.size // K, M))
    if not product(x.reshape(-1, K), bias, y, weight, kind=kind):
        return None
    return y.reshape(*x.shape[:-1], M), None
