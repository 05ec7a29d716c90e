"""y = x @ weightᵀ + bias in 8-bit integers. The reference op is in tinyct/autograd/rounded.py.

One kernel rotates and quantises rows, of a weight once and of x on every call. It leaves each row as words
of four codes, a scale, and the row's extra term (see dots.py). A weight's words are then packed in panels,
(M / COLUMNS, K / 4, COLUMNS), which the other kernel reads straight through. It sums a tile of y in
registers, and rescales it and adds the bias on the way out.
"""

import functools
from typing import NamedTuple

import numpy as np

from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm import processor
from tinyct_kernels.cpu.llvm.dots import PATHS, as_bytes
from tinyct_kernels.cpu.llvm.jobs import Array, Count, Jobs, Kernel
from tinyct_kernels.cpu.llvm.native import BITS, LANES, LINE, VECTOR, Value, cast, choose, loop
from tinyct_kernels.cpu.llvm.rows import each_row
from tinyct_kernels.cpu.llvm.thin import product

PATH = PATHS[str(processor.path("int8"))]
BLOCK = 64  # values that are rotated together
COLUMNS = PATH.vectors * LANES  # of a tile
TALL = 96  # rows of x in a task: they stay in the second cache while the panels pass
HEIGHTS = PATH.rows, 2, 1  # of tiles: the lower ones finish the last rows
ZERO = n.constant(BITS, 0)
ROUNDING = 1.5 * 2**23  # added to a float, it leaves the nearest integer in the low bits


class Rows(NamedTuple):
    """All three are float32 only in name. The words and the extra terms are integers."""

    words: np.ndarray  # (N, K / 4), or twice that
    scales: np.ndarray  # (N,)
    extras: np.ndarray  # (N,)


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

    def tile(height: int, j: Value, i: Value, ahead: Value) -> list[Value]:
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
        start, ahead = top, w + (j + COLUMNS) * groups
        for height in HEIGHTS:
            stop = bottom - (bottom - start) % height
            (ahead,) = loop(start, stop, height, functools.partial(tile, height, j), ahead)
            start = stop

    loop(left, choose(left + step, "lt", M), COLUMNS, columns)


def _quantized(jobs: Jobs, kernel: Kernel, x: np.ndarray, words: int) -> Rows:
    N, K = x.shape
    rows = Rows(empty((N, K // 4 * words)), np.empty(N, np.float32), np.empty(N, np.float32))
    tasks, step = jobs.share(N)
    jobs.add(kernel, tasks, x, *rows, N, K, step)
    return rows


def _padded(x: np.ndarray, *shape: int) -> np.ndarray:
    """C-contiguous float32, with zeros up to that shape."""
    if x.shape != shape:
        x = np.pad(x, [(0, wanted - length) for wanted, length in zip(shape, x.shape)])
    return np.ascontiguousarray(x, np.float32)


class Packed:
    """A weight in int8. Its `shape` is padded with zeros to whole tiles and blocks."""

    def __init__(self, weight: np.ndarray) -> None:
        self.given_shape = outputs, inputs = weight.shape
        self.shape = M, K = outputs + -outputs % COLUMNS, inputs + -inputs % BLOCK
        jobs = Jobs()
        words, scales, extras = _quantized(jobs, _quantize_weight, _padded(weight, M, K), 1)
        jobs.run()
        room = np.empty(words.size + LINE, np.int32)  # to start on a cache line
        panels = room[-room.ctypes.data // 4 % LINE :][: words.size].reshape(-1, K // 4, COLUMNS)
        panels[...] = words.view(np.int32).reshape(-1, COLUMNS, K // 4).swapaxes(1, 2)
        self.rows = Rows(panels, scales, extras)

    def __call__(self, x: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        """x (N, inputs) -> (N, outputs)."""
        M, K = self.shape
        y = product(_padded(x, len(x), K), self, None if bias is None else _padded(bias, M))
        return np.ascontiguousarray(y[:, : self.given_shape[0]])

    def serves(self, rows: int) -> bool:
        return self.shape == self.given_shape

    def prepare(self, jobs: Jobs, x: np.ndarray) -> Rows:
        return _quantized(jobs, _quantize_rows, x, PATH.words)

    def multiply(self, jobs: Jobs, x: Rows, bias: np.ndarray) -> np.ndarray:
        N, (M, K) = len(x.scales), self.shape
        y = empty((N, M))
        across, step = jobs.share(M, COLUMNS)
        pace = LINE // min(N // PATH.rows or 1, LINE)
        tasks = across * -(-N // TALL)
        jobs.add(_multiply, tasks, *x, *self.rows, bias, y, N, K // 4, M, across, step, pace)
        return y


int8 = Packed
