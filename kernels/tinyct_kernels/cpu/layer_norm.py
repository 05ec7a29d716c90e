"""Residual + dropout + layer norm, a row at a time while it is in the cache.

Reads x and residual (T, C), weight and bias (C,). Saves z (T, C), the normalised rows, and
inverse (T,), one over their spread. An absent residual has no rows. RMS norm is the same, not `centred`.
"""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Int, Keys, Matrix, OutMatrix, OutVector, Vector


@jit.kernel
def _forward(
    x: Matrix, residual: Matrix, weight: Vector, bias: Vector, eps: Float, centred: Int,
    keys: Keys, site: Int, threshold: Int, scale: Float,
    y: OutMatrix, z: OutMatrix, inverse: OutVector,
) -> None:  # fmt: skip
    jit.wide()
    width = len(weight)
    for t in range(len(x)):
        row = z[t]
        if threshold:
            jit.drop(x[t], jit.fold(keys[t], site), threshold, scale, row)
        else:
            for c in range(width):
                row[c] = x[t, c]
        if len(residual):
            for c in range(width):
                row[c] += residual[t, c]
        mean = jit.total(row) / F(width) if centred else F(0)
        for c in range(width):
            row[c] -= mean
        inverse[t] = shrink = F(1) / np.sqrt(jit.dot(row, row) / F(width) + eps)
        for c in range(width):
            row[c] *= shrink
            y[t, c] = row[c] * weight[c] + bias[c]


@jit.kernel
def _backward(
    dy: Matrix, z: Matrix, inverse: Vector, weight: Vector, centred: Int,
    keys: Keys, site: Int, threshold: Int, scale: Float,
    dsum: OutMatrix, dx: OutMatrix, dweight: OutVector, dbias: OutVector,
) -> None:  # fmt: skip
    jit.wide()
    width = len(weight)
    for t in range(len(dy)):
        row = dsum[t]
        for c in range(width):
            row[c] = dy[t, c] * weight[c]
            dweight[c] += dy[t, c] * z[t, c]
            dbias[c] += dy[t, c]
        shift = jit.total(row) / F(width) if centred else F(0)
        stretch, shrink = jit.dot(row, z[t]) / F(width), inverse[t]
        for c in range(width):
            row[c] = (row[c] - shift - z[t, c] * stretch) * shrink
        if threshold:
            jit.drop(row, jit.fold(keys[t], site), threshold, scale, dx[t])


def layer_norm(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    residual: np.ndarray | None = None,
    *,
    eps: float = 1e-12,
    noise: Any = None,
) -> Any:
    return _normalise(x, weight, bias, residual, eps, noise, centred=True)


def rms_norm(x: np.ndarray, weight: np.ndarray, *, eps: float = 1e-6) -> Any:
    return _normalise(x, weight, None, None, eps, None, centred=False)


def _normalise(
    x: np.ndarray, weight: np.ndarray, bias: Any, residual: Any, eps: float, noise: Any, centred: bool
) -> Any:
    if not jit.serves(x, weight, bias, residual):
        return None
    bias = np.zeros(len(weight), F) if bias is None else bias
    rows, weight, bias = jit.rows_of(x), np.ascontiguousarray(weight), np.ascontiguousarray(bias)
    added = rows[:0] if residual is None else jit.rows_of(residual)
    y, z, inverse = empty(rows.shape), empty(rows.shape), np.empty(len(rows), F)
    parts = pool.parts(len(rows), x.size)
    jit.each(
        lambda p: _forward(
            rows[p], added[p], weight, bias, eps, centred, *jit.unpack(noise, p), y[p], z[p], inverse[p]
        ),
        parts,
    )

    def backward(dy: np.ndarray) -> tuple[np.ndarray, ...]:
        dy, dsum = jit.rows_of(dy), empty(z.shape)
        dx = empty(z.shape) if noise and noise.threshold else dsum

        def part(p: slice) -> np.ndarray:
            sums = np.zeros((2, len(weight)), F)
            _backward(dy[p], z[p], inverse[p], weight, centred, *jit.unpack(noise, p), dsum[p], dx[p], *sums)
            return sums

        dweight, dbias = np.sum(jit.each(part, parts), axis=0)
        return dx.reshape(x.shape), dweight, dbias, dsum.reshape(x.shape)

    return y.reshape(x.shape), backward
