"""Dropout of x (T, C). Saves nothing: the backward pass is the same kernel with the same keys."""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.jit import (
    Float,
    Int,
    Keys,
    Matrix,
    OutMatrix,
    drop,
    fold,
    kernel,
    rows_of,
    serves,
    unpack,
)


@kernel
def _dropout(x: Matrix, keys: Keys, site: Int, threshold: Int, scale: Float, y: OutMatrix) -> None:
    for t in range(len(x)):
        drop(x[t], fold(keys[t], site), threshold, scale, y[t])


def dropout(x: np.ndarray, residual: np.ndarray | None = None, *, noise: Any) -> Any:
    if not serves(x, residual) or not noise:
        return None

    def apply(x: np.ndarray) -> np.ndarray:
        x, y = rows_of(x), empty(x.shape)
        pool.run(lambda part: _dropout(x[part], *unpack(noise, part), y[part]), pool.parts(len(x), x.size))
        return y

    y = apply(x)
    if residual is not None:
        y += residual
    return y, lambda dy: (apply(dy), dy)
