"""y = x @ weightᵀ + bias in bfloat16, within a fused block. ../bfloat16.py does the same for training.

Two terms of a sum that lie LANES apart are rounded, and share one word. The weight's words are laid out in
panels, (M / COLUMNS, K / 2, COLUMNS). Nothing is kept between calls, so a weight may change.
"""

import functools
import itertools
from collections.abc import Sequence

from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm import processor
from tinyct_kernels.cpu.llvm.native import BITS, LANES, VECTOR, Value, cast, choose, loop
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program
from tinyct_kernels.cpu.llvm.rows import each_row
from tinyct_kernels.cpu.llvm.thin import Thin, tiles

ROWS, COLUMNS = 6, 4 * LANES  # of a tile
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


@Kernel
def _pair_rows(x: Array, words: Array, N: Count, pairs: Count, step: Count, task: Count) -> None:
    def some(word: Value) -> None:
        words[word] = _pair(x + word * 2)

    each_row(N, step, task, lambda i: loop(i * pairs, i * pairs + pairs, LANES, some))


@Kernel
def _pair_weight(w: Array, panels: Array, pairs: Count, M: Count, step: Count, task: Count) -> None:
    """A task is `step` rows of the weight, which become columns."""

    def some_rows(j: Value) -> None:
        def square(k: Value) -> None:
            words = [_pair(w + ((j + r) * pairs + k) * 2) for r in range(LANES)]
            for r, turned in enumerate(n.transpose(words)):
                panels[(j // COLUMNS * pairs + k + r) * COLUMNS + j % COLUMNS] = turned

        loop(0, pairs, LANES, square)

    loop(task * step, choose(task * step + step, "lt", M), LANES, some_rows)


@Kernel
def _multiply(
    x: Array, panels: Array, bias: Array, y: Array, N: Count, pairs: Count, M: Count, step: Count, task: Count
) -> None:
    """A task is `step` columns. Every row of x passes one panel, and then the next."""

    def tile(j: Value, height: int, i: Value) -> None:
        panel = panels + j * pairs
        rows = [x + (i + r) * pairs for r in range(height)]

        def add(k: Value, *sums: Value) -> list[Value]:
            rights = [cast(panel[k * COLUMNS + part], BITS) for part in PARTS]
            factors = itertools.product((cast(row.one(k), BITS) for row in rows), rights)
            return [_add_products(total, *two) for total, two in zip(sums, factors)]

        sums = loop(0, pairs, 1, add, *[0.0] * height * len(PARTS))
        for total, (r, part) in zip(sums, itertools.product(range(height), PARTS)):
            y[(i + r) * M + j + part] = total + bias[j + part]

    def columns(j: Value) -> None:
        tiles(n.lift(0), N, ROWS, functools.partial(tile, j))

    loop(task * step, choose(task * step + step, "lt", M), COLUMNS, columns)


class Paired(Thin):
    """How a program multiplies by a float32 weight in bfloat16."""

    @staticmethod
    def serves(N: int, M: int, K: int) -> bool:
        return N > 0 and M % COLUMNS == 0 and K % (2 * LANES) == 0

    @staticmethod
    def prepare(p: Program, x: Place) -> Place:
        N, K = x.shape
        words, (tasks, step) = p.room(N, K // 2), p.share(N)
        p.add(_pair_rows, tasks, x, words, N, K // 2, step)
        return words

    @staticmethod
    def multiply(p: Program, x: Place, weight: Sequence[Place], bias: Place, y: Place) -> None:
        (N, pairs), (_, M) = x.shape, y.shape
        panels, (tasks, step) = p.room(M, pairs), p.share(M, COLUMNS)
        p.add(_pair_weight, tasks, *weight, panels, pairs, M, step)
        p.add(_multiply, tasks, x, panels, bias, y, N, pairs, M, step)
