"""Rotary positions. Reads x (T, H*D), cos and sin (T, D/2), and saves nothing but the angles."""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import Float, Matrix, OutMatrix, borrowing, rows_of


@borrowing
def _turn_row(x: Any, cos: Any, sin: Any, way: Any, y: Any) -> None:
    half = len(cos)
    for head in range(0, len(x), 2 * half):
        u, v, first, second = x[head:], x[head + half :], y[head:], y[head + half :]
        for i in range(half):
            first[i] = u[i] * cos[i] - v[i] * sin[i] * way
            second[i] = v[i] * cos[i] + u[i] * sin[i] * way


@jit.kernel
def _turn(x: Matrix, cos: Matrix, sin: Matrix, way: Float, y: OutMatrix) -> None:
    for t in range(len(x)):
        _turn_row(x[t], cos[t], sin[t], way, y[t])


def rotate(x: np.ndarray, *, cos: np.ndarray, sin: np.ndarray) -> Any:
    if not jit.serves(x):
        return None
    cos, sin = rows_of(cos), rows_of(sin)

    def turn(a: np.ndarray, way: float) -> np.ndarray:
        a, y = rows_of(a), empty(a.shape)
        jit.each(lambda p: _turn(a[p], cos[p], sin[p], way, y[p]), pool.parts(len(a), a.size))
        return y

    return turn(x, 1.0), lambda dy: (turn(dy, -1.0),)
