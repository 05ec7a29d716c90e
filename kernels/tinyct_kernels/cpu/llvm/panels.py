"""y = x @ weightᵀ + bias for many rows, in float32 or in bfloat16. ../panels.py does the same for training.

COLUMNS rows of the weight at a time are turned into a panel, (K, COLUMNS), which stays in the cache while
the rows of x pass. Nothing is kept between calls, so there is one copy of a weight, and it may change. In
bfloat16, two terms of a sum that lie LANES apart are rounded, and share one word.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm import processor
from tinyct_kernels.cpu.llvm.native import BITS, LANES, VECTOR, Value, cast, choose, loop
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program
from tinyct_kernels.cpu.llvm.rows import each_row
from tinyct_kernels.cpu.llvm.thin import Thin, tiles

ROWS, COLUMNS = 6, LANES * (4 if LANES == 16 else 2)  # of a tile: three quarters of the registers
TALL = 512  # the most rows of x at a time, so that they stay in the cache too
DEEPEST = 4096  # beyond it a panel leaves the cache, and BLAS is faster
PARTS = range(0, COLUMNS, LANES)
UPPER = -(1 << 16)


def _rounded(x: Value) -> Value:
    """The result is the upper half. A NaN's bits are capped first, or rounding could carry into its sign."""
    bits = cast(x, BITS)
    capped = choose(bits & 0x7FFFFFFF, "lt", n.constant(BITS, 0x7FC00000)) | bits & -(1 << 31)
    return capped + 0x7FFF + (bits >> 16 & 1)


def _pair(terms: Value) -> Value:
    return _rounded(terms[0]) & UPPER | _rounded(terms[LANES]) >> 16 & 0xFFFF


def _add_products(total: Value, left: Value, right: Value) -> Value:
    """Without the instruction, which is only so in tests, it is spelt out."""
    if processor.has("avx512bf16"):
        return n.call(VECTOR, "llvm.x86.avx512bf16.dpbf16ps.512", total, left, right)
    total = total + cast(left & UPPER, VECTOR) * cast(right & UPPER, VECTOR)
    return total + cast(left << 16, VECTOR) * cast(right << 16, VECTOR)


def _pair_rows(x: Array, words: Array, N: Count, pairs: Count, step: Count, task: Count) -> None:
    def some(word: Value) -> None:
        words[word] = _pair(x + word * 2)

    each_row(N, step, task, lambda i: loop(i * pairs, i * pairs + pairs, LANES, some))


def _multiply(
    paired: bool, x: Array, w: Array, bias: Array, y: Array, room: Array,
    N: Count, words: Count, M: Count, step: Count, tall: Count, pace: Count, task: Count,
) -> None:  # fmt: skip
    """A task is `step` columns. While a panel is used, the next weights are fetched, `pace` at a time."""
    panel, K = room + task * words * COLUMNS, words * (1 + paired)

    def turn(j: Value, part: int, k: Value) -> None:
        rows = [w + (j + part + r) * K for r in range(LANES)]
        square = [_pair(row + k * 2) if paired else row[k] for row in rows]
        for r, turned in enumerate(n.transpose(square)):
            panel[(k + r) * COLUMNS + part] = turned

    def add_product(total: Value, left: Value, right: Value) -> Value:
        return _add_products(total, cast(left, BITS), cast(right, BITS)) if paired else total + left * right

    def tile(j: Value, height: int, i: Value, ahead: Value) -> list[Value]:
        rows = [x + (i + r) * words for r in range(height)]

        def add(first: Value, ahead: Value, *sums: Value) -> list[Value]:
            n.prefetch(ahead)
            for k in (first + d for d in range(4)):
                rights = [panel[k * COLUMNS + part] for part in PARTS]
                factors = itertools.product((row.one(k) for row in rows), rights)
                sums = tuple(add_product(total, *two) for total, two in zip(sums, factors))
            return [ahead + pace, *sums]

        ahead, *sums = loop(0, words, 4, add, ahead, *[bias[j + part] for part in PARTS] * height)
        for total, (r, part) in zip(sums, itertools.product(range(height), PARTS)):
            y[(i + r) * M + j + part] = total
        return [ahead]

    def columns(top: Value, j: Value) -> None:
        for part in PARTS:
            loop(0, words, LANES, functools.partial(turn, j, part))
        tiles(top, choose(top + tall, "lt", N), ROWS, functools.partial(tile, j), w + (j + COLUMNS) * K)

    def some_rows(top: Value) -> None:
        loop(task * step, choose(task * step + step, "lt", M), COLUMNS, functools.partial(columns, top))

    loop(0, N, tall, some_rows)


@functools.cache
def _kernel(function: Callable[..., None], *settings: bool) -> Kernel:
    """Each is built on first use, since one sentence needs none of them."""
    return Kernel(functools.partial(function, *settings))


class Panels(Thin):
    """How a program multiplies many rows by a float32 weight."""

    paired = False

    @classmethod
    def serves(cls, N: int, M: int, K: int) -> bool:
        is_fast = cls.paired or (processor.has("avx2") and K <= DEEPEST)
        return is_fast and N > 0 and M % COLUMNS == 0 and K % (LANES << cls.paired) == 0

    @classmethod
    def multiply(cls, p: Program, x: Place, weight: Sequence[Place], bias: Place, y: Place) -> None:
        (N, words), (_, M) = x.shape, y.shape
        tasks, step = p.share(M, COLUMNS)
        tall = math.ceil(N / math.ceil(N / TALL) / ROWS) * ROWS
        pace = math.ceil((4 * COLUMNS << cls.paired) * ROWS / tall)
        room = p.room(tasks, words, COLUMNS)
        p.add(_kernel(_multiply, cls.paired), tasks, x, *weight, bias, y, room, N, words, M, step, tall, pace)


class Paired(Panels):
    """The same in bfloat16."""

    paired = True

    @staticmethod
    def prepare(p: Program, x: Place) -> Place:
        N, K = x.shape
        words, (tasks, step) = p.room(N, K // 2), p.share(N)
        p.add(_kernel(_pair_rows), tasks, x, words, N, K // 2, step)
        return words
