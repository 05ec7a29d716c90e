"""y = x @ weightᵀ + bias for a few rows: one sentence, or one new token.

The time goes in reading the weight, so it is read once, where it lies, as dot products.
"""

from typing import Any

import numpy as np

from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.llvm import native
from tinyct_kernels.cpu.llvm.jobs import Array, Count, Jobs, Kernel
from tinyct_kernels.cpu.llvm.native import LANES, LINE, Value, choose, loop, pick

COLUMNS, MOST_ROWS = 4, 128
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


@Kernel
def _multiply(
    x: Array, w: Array, b: Array, y: Array,
    N: Count, K: Count, M: Count, step: Count, pace: Count, t: Count,
) -> None:  # fmt: skip
    """Task t is `step` columns of y. The last tile steps back to fit.

    The tiles of COLUMNS columns share out the fetching of the next ones' weights, so memory is never idle.
    """

    def columns(wanted: Value) -> None:
        j, whole = choose(wanted, "lt", M - COLUMNS), N - N % ROWS

        def tiles(start: Any, stop: Value, rows: int, ahead: Value) -> list[Value]:
            def one(i: Value, ahead: Value) -> list[Value]:
                return [_tile(x + i * K, w + j * K, b + j, y + i * M + j, K, M, rows, ahead, pace)]

            return loop(start, stop, rows, one, ahead)

        tiles(whole, N, 1, *tiles(0, whole, ROWS, w + (j + COLUMNS) * K))

    loop(t * step, choose(t * step + step, "lt", M), COLUMNS, columns)


class Thin:
    """A float32 weight, with the methods of int8.Packed."""

    def __init__(self, weight: np.ndarray) -> None:
        self.weight = weight
        self.shape = weight.shape

    def serves(self, rows: int) -> bool:
        M, K = self.shape
        return 0 < rows <= MOST_ROWS and M >= COLUMNS and native.serves(K, self.weight)

    def prepare(self, jobs: Jobs, x: np.ndarray) -> np.ndarray:
        return x

    def multiply(self, jobs: Jobs, x: np.ndarray, bias: np.ndarray) -> np.ndarray:
        N, (M, K) = len(x), self.shape
        y = empty((N, M))
        tasks, step = jobs.share(M, COLUMNS)
        pace = -(-LINE // sum(divmod(N, ROWS)))
        jobs.add(_multiply, tasks, x, self.weight, bias, y, N, K, M, step, pace)
        return y


def product(x: np.ndarray, weight: Any, bias: np.ndarray | None) -> np.ndarray:
    """x (..., K) times a Thin or a Packed weight, at once."""
    M, K = weight.shape
    jobs = Jobs(M * K)
    rows = weight.prepare(jobs, x.reshape(-1, K))
    y = weight.multiply(jobs, rows, np.zeros(M, np.float32) if bias is None else bias)
    jobs.run()
    return y.reshape(*x.shape[:-1], M)


def thin(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    """The op `linear`, with no backward pass: ../linear.py adds one."""
    given = (x,) if bias is None else (x, bias)
    if not (x.size and native.serves(LANES, *given) and Thin(weight).serves(x.size // x.shape[-1])):
        return None
    return product(x, Thin(weight), bias), None
