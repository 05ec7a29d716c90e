"""Softmax cross-entropy, a row at a time while it is in the cache.

Reads logits (N, V) and targets (N,). Saves each row's peak, and its total of exp(logit - peak).
"""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Integers, Matrix, OutMatrix, OutVector, Vector


@jit.kernel
def _forward(logits: Matrix, peaks: OutVector, totals: OutVector) -> None:
    for n in range(len(logits)):
        row, total = logits[n], F(0)
        peak = jit.largest(row)
        for v in range(len(row)):
            total += jit.exp(row[v] - peak)
        peaks[n], totals[n] = peak, total


@jit.kernel
def _backward(
    logits: Matrix, targets: Integers, peaks: Vector, totals: Vector, dy: Float, dx: OutMatrix
) -> None:
    for n in range(len(logits)):
        row, out, peak, share = logits[n], dx[n], peaks[n], dy / totals[n]
        for v in range(len(row)):
            out[v] = jit.exp(row[v] - peak) * share
        out[targets[n]] -= dy


def cross_entropy(logits: np.ndarray, *, targets: np.ndarray) -> Any:
    if not jit.serves(logits):
        return None
    x, count = jit.rows_of(logits), len(logits)
    targets = jit.integers(targets).copy()  # so that they are still in range when backward runs
    (peaks, totals), parts = np.empty((2, count), F), pool.parts(count, x.size)
    pool.run(lambda p: _forward(x[p], peaks[p], totals[p]), parts)

    def backward(dy: np.ndarray) -> tuple[np.ndarray]:
        dx, share = empty(x.shape), float(dy) / count
        pool.run(lambda p: _backward(x[p], targets[p], peaks[p], totals[p], share, dx[p]), parts)
        return (dx,)

    return (peaks - x[np.arange(count), targets] + np.log(totals)).mean(), backward
