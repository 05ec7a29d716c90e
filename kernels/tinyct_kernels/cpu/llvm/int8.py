"""y = x @ weightᵀ + bias in 8-bit integers. The reference op is in tinyct/autograd/low_precision.py.

One kernel rotates and quantises rows, of a weight once and of x on every call. It leaves each row as words
of four codes, a scale, and the row's extra term (see dots.py). A weight's words are then packed in panels,
(M / COLUMNS, K / 4, COLUMNS), which the other kernel reads straight through. It sums a tile of y in
registers, and rescales it and adds the bias on the way out.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm import processor
from tinyct_kernels.cpu.llvm.dots import PATHS, as_bytes
from tinyct_kernels.cpu.llvm.native import BITS, LANES, LINE, VECTOR, Value, cast, choose, loop
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program, aligned, program
from tinyct_kernels.cpu.llvm.rows import each_row
from tinyct_kernels.cpu.llvm.thin import product, tiles

PATH = PATHS[str(processor.path("int8"))]
BLOCK = 64  # values that are rotated together
COLUMNS = PATH.vectors * LANES  # of a tile
TALL = 96  # rows of x in a task: they stay in the second cache while the panels pass
ZERO = n.constant(BITS, 0)
ROUNDING = 1.5 * 2**23  # added to a float, it leaves the nearest integer in the low bits


def _rotate(block: list[Value]) -> list[Value]:
    """The fast Hadamard transform: sums and differences of values that lie 1, 2, 4... apart."""
    for distance in (1 << bit for bit in range(BLOCK.bit_length() - 1)):
        if distance < LANES:
            signs = n.constant(VECTOR, *[1] * distance, *[-1] * distance)
            block = [x * signs + n.partners(x, distance) for x in block]
        else:
            far = distance // LANES
            block = [block[i ^ far] - x if i & far else x + block[i ^ far] for i, x in enumerate(block)]
    return block


def _quantize(
    is_weight: bool, x: Array, words: Array, scales: Array, extras: Array,
    N: Count, K: Count, step: Count, task: Count,
) -> None:  # fmt: skip
    rotated = n.room(K)
    count = 1 if is_weight else PATH.words

    def one(i: Value) -> None:
        def rotate(k: Value, peak: Value) -> list[Value]:
            starts = range(0, BLOCK, LANES)
            for start, z in zip(starts, _rotate([x[i * K + k + start] for start in starts])):
                rotated[k + start] = z
                peak = choose(peak, "gt", cast(z, BITS) & 0x7FFFFFFF)  # as bits, so that a NaN is highest
            return [peak]

        def encode(group: Value, extra: Value) -> list[Value]:
            values = [rotated[group * 4 + place * LANES] for place in range(4)]
            codes = [cast(z * gain + ROUNDING, BITS) for z in values]
            if is_weight:
                out = [as_bytes(*codes)]
                extra = PATH.add(extra, PATH.of_row(*[ZERO] * 4), PATH.of_weight(*out))
            else:
                out = PATH.of_row(*codes)
                extra = PATH.add(extra, out, PATH.of_weight(ZERO))
            side_by_side = [lane + LANES * which for lane in range(LANES) for which in range(count)]
            words[(i * groups + group) * count] = n.pick(out[0], out[-1], side_by_side)
            return [extra]

        (peaks,) = loop(0, K, BLOCK, rotate, ZERO)
        peak = cast(n.total(peaks, lambda u, v: choose(u, "gt", v)), VECTOR)
        gain = n.lift(127.0) / choose(peak, "gt", 1e-30)
        (extra,) = loop(0, groups, LANES, encode, ZERO)
        scales[i] = _first(peak / (127 * BLOCK**0.5))
        extras[i] = _first(n.total(extra))

    groups = K // 4
    each_row(N, step, task, one)


def _first(x: Value) -> Value:
    return n.pick(x, x, [0])


_quantize_weight = Kernel(functools.partial(_quantize, True))
_quantize_rows = Kernel(functools.partial(_quantize, False))


@Kernel
def _multiply(
    x: Array, x_scales: Array, x_extras: Array, w: Array, w_scales: Array, w_extras: Array,
    bias: Array, y: Array, N: Count, groups: Count, M: Count, across: Count, step: Count, pace: Count,
    task: Count,
) -> None:  # fmt: skip
    """A task is TALL rows by `step` columns. While a panel is used, the next is fetched, `pace` at a time."""
    top, left = task // across * TALL, task % across * step
    bottom = choose(top + TALL, "lt", N)
    parts = range(0, COLUMNS, LANES)

    def tile(j: Value, height: int, i: Value, ahead: Value) -> list[Value]:
        panel = w + j * groups
        rows = [x + (i + r) * groups * PATH.words for r in range(height)]

        def add(group: Value, ahead: Value, *sums: Value) -> list[Value]:
            weights = [PATH.of_weight(cast(panel[group * COLUMNS + part], BITS)) for part in parts]
            for _ in range(COLUMNS // LINE):
                n.prefetch(ahead := ahead + pace)
            totals, results = iter(sums), []
            for row in rows:
                codes = [cast(row.one(group * PATH.words + word), BITS) for word in range(PATH.words)]
                results += [PATH.add(next(totals), codes, weight) for weight in weights]
            return [ahead, *results]

        ahead, *sums = loop(0, groups, 1, add, ahead, *[ZERO] * height * len(parts))
        for cell, total in enumerate(sums):
            row, column = i + cell // len(parts), j + parts[cell % len(parts)]
            exact = total - cast(x_extras.one(row), BITS) - cast(w_extras[column], BITS)
            scale = x_scales.one(row) * w_scales[column]
            y[row * M + column] = cast(exact, VECTOR, "sitofp") * scale + bias[column]
        return [ahead]

    def columns(j: Value) -> None:
        tiles(top, bottom, PATH.rows, functools.partial(tile, j), w + (j + COLUMNS) * groups)

    loop(left, choose(left + step, "lt", M), COLUMNS, columns)


def _add_quantize(p: Program, kernel: Kernel, x: Place, *results: Place) -> None:
    N, K = x.shape
    tasks, step = p.share(N)
    p.add(kernel, tasks, x, *results, N, K, step)


@program
def _pack(p: Program, weight: Place, *results: Place) -> None:
    _add_quantize(p, _quantize_weight, weight, *results)


def _padded(x: np.ndarray, *shape: int) -> np.ndarray:
    """C-contiguous float32, with zeros up to that shape."""
    if x.shape != shape:
        x = np.pad(x, [(0, wanted - length) for wanted, length in zip(shape, x.shape)])
    return np.ascontiguousarray(x, np.float32)


class Packed:
    """A weight in int8, padded with zeros to whole tiles and blocks."""

    def __init__(self, weight: np.ndarray) -> None:
        self.outputs, inputs = weight.shape
        self.shape = M, K = self.outputs + -self.outputs % COLUMNS, inputs + -inputs % BLOCK
        words, scales, extras = (
            np.empty((M, K // 4), np.int32),
            np.empty(M, np.float32),
            np.empty(M, np.int32),
        )
        _pack(_padded(weight, M, K), words, scales, extras)
        panels = aligned(words.size, np.int32).reshape(-1, K // 4, COLUMNS)
        panels[...] = words.reshape(-1, COLUMNS, K // 4).swapaxes(1, 2)
        self.arrays = panels, scales, extras

    def __call__(self, x: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        """x (N, inputs) -> (N, outputs)."""
        N, (M, K) = len(x), self.shape
        bias = np.zeros(M, np.float32) if bias is None else _padded(bias, M)
        y = empty((N, M))
        product(_padded(x, N, K), bias, y, *self.arrays, kind=Packed)
        return np.ascontiguousarray(y[:, : self.outputs])

    # For a program, as in thin.Thin.

    @staticmethod
    def shape_of(panels: Place) -> tuple[int, int]:
        count, groups, _ = panels.shape
        return count * COLUMNS, groups * 4

    @staticmethod
    def serves(N: int, M: int, K: int) -> bool:
        return N > 0

    @staticmethod
    def prepare(p: Program, x: Place) -> tuple[Place, ...]:
        N, K = x.shape
        results = p.room(N, K // 4 * PATH.words), p.room(N), p.room(N)  # words, scales and extra terms
        _add_quantize(p, _quantize_rows, x, *results)
        return results

    @staticmethod
    def multiply(p: Program, x: Sequence[Place], weight: Sequence[Place], bias: Place, y: Place) -> None:
        (N, M), groups = y.shape, weight[0].shape[1]
        across, step = p.share(M, COLUMNS)
        pace = math.ceil(LINE / math.ceil(min(N, TALL) / PATH.rows))
        tasks = across * math.ceil(N / TALL)
        p.add(_multiply, tasks, *x, *weight, bias, y, N, groups, M, across, step, pace)


int8 = Packed
