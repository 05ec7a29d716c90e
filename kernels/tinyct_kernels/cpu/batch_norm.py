"""Batch norm + residual + ReLU of x (T, C), in two passes each way. Saves x, y and the statistics (C,).

Sums are float32 over a BLOCK of rows, and float64 from there. An absent residual has no rows.
"""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Matrix, OutMatrix, Vector

BLOCK, ROW = 64, 256  # narrow rows are taken several at a time, as one of about that length


@jit.kernel
def _moments(x: Matrix, centre: Vector, sums: OutMatrix, squares: OutMatrix) -> None:
    for t in range(len(x)):
        total, square = sums[t // BLOCK], squares[t // BLOCK]
        for c in range(len(centre)):
            gap = x[t, c] - centre[c]
            total[c] += gap
            square[c] += gap * gap


@jit.kernel
def _forward(
    x: Matrix, residual: Matrix, mean: Vector, scale: Vector, bias: Vector, floor: Float, y: OutMatrix
) -> None:
    for t in range(len(x)):
        for c in range(len(mean)):
            value = (x[t, c] - mean[c]) * scale[c] + bias[c] + (residual[t, c] if len(residual) else F(0))
            y[t, c] = floor if value < floor else value


@jit.kernel
def _sums(
    dy: Matrix, x: Matrix, y: Matrix, mean: Vector, floor: Float, sums: OutMatrix, products: OutMatrix
) -> None:
    for t in range(len(x)):
        total, product = sums[t // BLOCK], products[t // BLOCK]
        for c in range(len(mean)):
            passed = dy[t, c] * F(y[t, c] > floor)
            total[c] += passed
            product[c] += passed * (x[t, c] - mean[c])


@jit.kernel
def _backward(
    dy: Matrix, x: Matrix, y: Matrix, mean: Vector, scale: Vector, shift: Vector, stretch: Vector,
    floor: Float, dx: OutMatrix, dresidual: OutMatrix,
) -> None:  # fmt: skip
    for t in range(len(x)):
        for c in range(len(mean)):
            passed = dy[t, c] * F(y[t, c] > floor)
            dx[t, c] = (passed - shift[c] - (x[t, c] - mean[c]) * stretch[c]) * scale[c]
        for c in range(len(mean) if len(dresidual) else 0):
            dresidual[t, c] = dy[t, c] * F(y[t, c] > floor)


def batch_norm(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray | None = None,
    *,
    eps: float = 1e-5,
    relu: bool = False,
    batch_stats: list[np.ndarray] | None = None,
) -> Any:
    if not jit.serves(x, weight, bias, residual):
        return None
    C, T, floor = len(weight), x.size // len(weight), 0 if relu else -np.inf
    together = max(n for n in range(1, max(ROW // C, 1) + 1) if T % n == 0)

    def joined(a: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(a, F).reshape(-1, together * C)

    def repeated(*vectors: np.ndarray) -> list[np.ndarray]:
        return [np.tile(vector.astype(F), together) for vector in vectors]

    def add_up(kernel: Any, arrays: list[np.ndarray], *settings: Any) -> np.ndarray:
        def part(p: slice) -> np.ndarray:
            sums = np.zeros((2, (p.stop - p.start) // BLOCK + 1, together * C), F)
            kernel(*(a[p] for a in arrays), *settings, *sums)
            return sums.reshape(2, -1, C).sum(axis=1, dtype=np.float64)

        return np.sum(pool.run(part, parts), axis=0)

    rows = joined(x)
    parts, added = pool.parts(len(rows), x.size / 2), rows[:0] if residual is None else joined(residual)
    centre = rows.reshape(T, C)[:: T // BLOCK + 1].mean(axis=0)  # near the mean, so that nothing cancels
    gap, square = add_up(_moments, [rows], *repeated(centre)) / T
    mean, variance = centre + gap, np.maximum(square - gap * gap, 0)
    if batch_stats is not None:
        batch_stats[:] = mean.astype(F), (variance * (T / max(T - 1, 1))).astype(F)
    inverse, y = (variance + eps) ** -0.5, empty(rows.shape)
    mean, scale, shift = repeated(mean, weight * inverse, bias)
    pool.run(lambda p: _forward(rows[p], added[p], mean, scale, shift, floor, y[p]), parts)

    def backward(dy: np.ndarray) -> tuple[np.ndarray | None, ...]:
        dy, dx, dresidual = joined(dy), empty(rows.shape), empty(added.shape)
        dbias, product = add_up(_sums, [dy, rows, y], mean, floor)
        terms = mean, scale, *repeated(dbias / T, product * inverse**2 / T), floor
        pool.run(lambda p: _backward(dy[p], rows[p], y[p], *terms, dx[p], dresidual[p]), parts)
        own = dx.reshape(x.shape), (product * inverse).astype(F), dbias.astype(F)
        return *own, None if residual is None else dresidual.reshape(x.shape)

    return y.reshape(x.shape), backward


def affine(
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray | None = None,
    *,
    relu: bool = False,
) -> Any:
    if not jit.serves(x, scale, shift, residual):
        return None
    rows, vectors = jit.rows_of(x), [np.ascontiguousarray(v) for v in (np.zeros_like(scale), scale, shift)]
    added, y = rows[:0] if residual is None else jit.rows_of(residual), empty(rows.shape)
    floor = 0 if relu else -np.inf
    jit.each(lambda p: _forward(rows[p], added[p], *vectors, floor, y[p]), pool.parts(len(rows), x.size / 2))

    def backward(dy: np.ndarray) -> tuple[np.ndarray, ...]:
        dy = jit.rows_of(dy) * (y > floor)
        return (dy * scale).reshape(x.shape), (dy * rows).sum(axis=0), dy.sum(axis=0), dy.reshape(x.shape)

    return y.reshape(x.shape), backward
