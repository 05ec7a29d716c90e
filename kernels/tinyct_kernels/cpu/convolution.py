"""Convolution of x (N, H, W, In) with a weight (rows, columns, In, Out). Saves nothing but them.

Where a tap of a window lies in the padded input is the window's place plus the tap's. So with a list of
each, the input serves as a matrix of windows by taps that is never built, and all three passes are one
product. A few images at a time are padded into a buffer that stays in the cache.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import winograd
from tinyct_kernels.cpu.jit import F, Integers, Matrix, OutVector, Vector, intrinsic, kernel, serves
from tinyct_kernels.cpu.vectors import AVX512, LANES, Arrays, aligned

DEEP, BUFFER = 128, 1 << 17  # terms, whose panel stays in the first cache; and elements of input at a time


def _tile(height: int, vectors: int) -> Any:
    """y[places[i] + j] += sum_k x[rows[i] + terms[k]] * panel[k, j], in registers, from a first i and j."""

    @intrinsic
    def tile(
        context: Any, x: Any, rows: Any, terms: Any, panel: Any, y: Any, places: Any, i: Any, j: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            at, (i, j) = Arrays(context, builder, signature, arguments), arguments[6:]
            X, ROWS, TERMS, PANEL, Y, PLACES = range(6)
            each, columns = at.clipped(i, height, ROWS), [j.type(n * LANES) for n in range(vectors)]
            starts = [at.element(X, builder.load(at.element(ROWS, n))) for n in each]
            places = [builder.add(builder.load(at.element(PLACES, n)), j) for n in each]
            places = [builder.add(place, n) for place in places for n in columns]
            sums = [cgutils.alloca_once_value(builder, at.load(Y, place)) for place in places]
            with cgutils.for_range(builder, at.length(TERMS)) as loop:
                term = builder.load(at.element(TERMS, loop.index))
                rights = [at.load(PANEL, loop.index, n) for n in columns]
                for n, start in enumerate(starts):
                    left = at.splat(builder.load(builder.gep(start, [term])))
                    for right, total in zip(rights, sums[n * vectors :]):
                        at.add_product(total, left, right)
            for place, total in zip(places, sums):
                at.store(builder.load(total), Y, place)
            return context.get_dummy_value()

        return types.void(x, rows, terms, panel, y, places, types.intp, types.intp), generate

    return tile


_four, _two, _one = _tile(6, 4), _tile(8, 2), _tile(6, 1)
WIDEST = 4 * LANES if AVX512 else LANES


@kernel
def _product(x: Vector, rows: Integers, terms: Integers, b: Matrix, y: OutVector, places: Integers) -> None:
    """y[places[i] + j] += sum_k x[rows[i] + terms[k]] * b[k, j], where b is whole vectors wide."""
    room, j = aligned(DEEP * WIDEST), 0
    while j < b.shape[1]:
        wide = min(b.shape[1] - j, WIDEST)
        wide = 2 * LANES if wide == 3 * LANES else wide
        for k in range(0, len(terms), DEEP):
            some = terms[k : k + DEEP]
            panel = room[: len(some) * wide].reshape(len(some), wide)
            for d in range(len(some)):
                source, target = b[k + d, j:], panel[d]
                for n in range(wide):
                    target[n] = source[n]
            for i in range(0, len(rows), 8 if wide == 2 * LANES else 6):
                if wide == 4 * LANES:
                    _four(x, rows, some, panel, y, places, i, j)
                elif wide == 2 * LANES:
                    _two(x, rows, some, panel, y, places, i, j)
                else:
                    _one(x, rows, some, panel, y, places, i, j)
        j += wide


def _grid(*axes: Any) -> np.ndarray:
    """Every sum of one offset from each axis, the last running fastest."""
    return functools.reduce(np.add.outer, axes).ravel().astype(np.int64)


def _whole(x: np.ndarray, *axes: int) -> np.ndarray:
    """With zeros added along the axes, to make whole vectors."""
    more = [(0, -n % LANES if axis in axes else 0) for axis, n in enumerate(x.shape)]
    return np.pad(x, more) if any(n for _, n in more) else np.ascontiguousarray(x, F)


def _padded(x: np.ndarray, part: slice, count: int, margin: int) -> Iterator[tuple[slice, np.ndarray]]:
    """`count` images at a time, flat, within a margin of zeros."""
    _, H, W, C = x.shape
    buffer = np.zeros((count if margin else 0, H + 2 * margin, W + 2 * margin, C), F)
    for start in range(part.start, part.stop, count):
        some = slice(start, min(start + count, part.stop))
        if margin:
            buffer[: some.stop - start, margin:-margin, margin:-margin] = x[some]
        yield some, (buffer if margin else np.ascontiguousarray(x[some])).reshape(-1)


def convolution(
    x: np.ndarray, w: np.ndarray, *, stride: int = 1, padding: int = 0, dilation: int = 1, given: bool = False
) -> Any:
    if not serves(x, w):
        return None
    if (stride, padding, dilation) == (1, 1, 1) and winograd.is_faster(x, w):
        return winograd.convolution(x, w, given)
    (N, H, W, In), Out, w = x.shape, w.shape[3], _whole(w, 3)
    wide, reach = w.shape[3], [dilation * np.arange(size) - padding for size in w.shape[:2]]
    outs = [np.arange(0, length + padding - taps[-1], stride) for length, taps in zip((H, W), reach)]
    # On a small map, some taps see only padding.
    seen = [np.add.outer(taps, out) for taps, out in zip(reach, outs)]
    used = [np.flatnonzero(((at >= 0) & (at < length)).any(axis=1)) for at, length in zip(seen, (H, W))]
    pixels, across = len(outs[0]) * len(outs[1]), (W + 2 * padding) * In
    image = (H + 2 * padding) * across
    count = min(max(BUFFER // image, -(-384 // pixels)), N)
    windows = _grid(np.arange(count) * image, outs[0] * across, outs[1] * In)
    taps = _grid(used[0] * dilation * across, used[1] * dilation * In, np.arange(In))
    y, places = empty((N, *map(len, outs), wide)), np.arange(max(len(windows), len(taps))) * wide
    parts, matrix = pool.parts(N, y.size * len(taps) / 30), w[np.ix_(*used)].reshape(-1, wide)

    def forward(part: slice) -> None:
        for some, flat in _padded(x, part, count, padding):
            y[some] = 0
            _product(flat, windows[: len(y[some]) * pixels], taps, matrix, y[some].reshape(-1), places)

    def backward(dy: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        dy, dw = _whole(dy, 3), np.zeros(w.shape, F)

        def share_of_dw(part: slice) -> np.ndarray:
            total = np.zeros(matrix.size, F)
            for some, flat in _padded(x, part, count, padding):
                rows = dy[some].reshape(-1, wide)
                _product(flat, taps, windows[: len(rows)], rows, total, places)
            return total

        dw[np.ix_(*used)] = np.add.reduce(pool.run(share_of_dw, parts)).reshape(*map(len, used), In, wide)
        dx = None if given else _back(dy, _whole(w, 2), (H, W), reach, used, stride, parts)[..., :In]
        return dx, dw[..., :Out]

    pool.run(forward, parts)
    return y[..., :Out], backward


def _back(dy: np.ndarray, w: np.ndarray, size: Any, reach: Any, used: Any, stride: int, parts: Any) -> Any:
    """The input's gradient. Pixels with one remainder by the stride are met by the same taps."""
    (N, rows, columns, Out), In = dy.shape, w.shape[2]
    phases = []  # by axis and remainder: its pixels, its taps, and how far back in dy those look
    for length, offsets, taps in zip(size, reach, used):
        meeting = [taps[(offsets[taps] - n) % stride == 0] for n in range(min(stride, length))]
        phases.append(
            [(np.arange(n, length, stride), t, (n - offsets[t]) // stride) for n, t in enumerate(meeting)]
        )
    margin = max(
        int(max(-shifts.min(initial=0), len(at) + shifts.max(initial=0) - length))
        for each, length in zip(phases, (rows, columns))
        for at, _, shifts in each
    )
    across = (columns + 2 * margin) * Out
    image, dx = (rows + 2 * margin) * across, empty((N, *size, In))
    count, plans = min(max(BUFFER // max(image, dx[0].size), -(-384 // (rows * columns))), N), []
    for down, i, up in phases[0]:
        for along, j, left in phases[1]:
            starts = [(np.arange(len(at)) + margin) * step for at, step in ((down, across), (along, Out))]
            windows = _grid(np.arange(count) * image, *starts)
            places = _grid(np.arange(count) * dx[0].size, down * size[1] * In, along * In)
            matrix = np.ascontiguousarray(w[np.ix_(i, j)].swapaxes(2, 3)).reshape(-1, In)
            plans.append((windows, _grid(up * across, left * Out, np.arange(Out)), matrix, places))

    def share(part: slice) -> None:
        for some, flat in _padded(dy, part, count, margin):
            dx[some] = 0
            for windows, terms, matrix, places in plans:
                used = len(windows) // count * len(dx[some])
                _product(flat, windows[:used], terms, matrix, dx[some].reshape(-1), places)

    pool.run(share, parts)
    return dx
