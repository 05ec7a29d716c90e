"""The matrix products are BLAS's. This shares them out over the pool, a single-threaded BLAS to each part."""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu.jit import F, rows_of, serves


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    if not serves(x, weight, bias):
        return None
    rows = rows_of(x)

    def backward(dy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        dy = rows_of(dy)
        dx, dweight = _product(dy, weight).reshape(x.shape), _product(dy.T, rows)
        return dx, dweight, None if bias is None else dy.sum(axis=0)

    return _product(rows, weight.T, bias).reshape(*x.shape[:-1], -1), backward


def _product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """a @ b + bias. Cutting the longer side of the result leaves each thread the least to read."""
    y = np.empty((len(a), b.shape[1]), F)

    def part(cut: slice) -> None:
        rows, columns = (cut, slice(None)) if y.shape[0] >= y.shape[1] else (slice(None), cut)
        block = np.matmul(a[rows], b[:, columns], out=y[rows, columns])
        if bias is not None:
            block += bias[columns]

    pool.run(part, pool.parts(max(y.shape), y.size * len(b) / 30))
    return y
