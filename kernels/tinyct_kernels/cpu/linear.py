"""A layer's three matrix products, shared out over the pool. Each goes to thin.py, panels.py or BLAS."""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import panels, thin
from tinyct_kernels.cpu.jit import F, rows_of, serves


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    if not serves(x, weight, bias):
        return None
    rows = rows_of(x)

    def backward(dy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        dy = rows_of(dy)
        dx, dweight = _product(dy, weight).reshape(x.shape), _product(dy.T, rows)
        return dx, dweight, None if bias is None else dy.sum(axis=0)

    if len(rows) < 64 and (result := thin.thin(x, weight, bias)):
        return result[0], backward
    return _product(rows, weight.T, bias).reshape(*x.shape[:-1], -1), backward


def _product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """a @ b + bias. Cutting the longer side of the result leaves each thread the least to read."""
    y, turned = empty((len(a), b.shape[1])), not b.flags.c_contiguous
    stored, work = (
        b.T if turned else b,
        max(len(a), 12) * b.size / 30,
    )  # with few rows, reading b takes the time
    own = panels.serves(a, stored, y)
    (N, M), unit = y.shape, panels.WIDE if own else 1

    def by_panels(rows: slice, columns: slice) -> None:
        shift = np.zeros(M, F) if bias is None else np.ascontiguousarray(bias)
        panels.multiply(a[rows], stored, turned, shift, y[rows], columns.start, columns.stop)

    def by_blas(rows: slice, columns: slice) -> None:
        block = np.matmul(a[rows], b[:, columns], out=y[rows, columns])
        if bias is not None:
            block += bias[columns]

    if N >= M:
        cuts = [(rows, slice(0, M)) for rows in pool.parts(N, work)]
    else:
        cuts = [(slice(N), slice(p.start * unit, p.stop * unit)) for p in pool.parts(M // unit, work)]
    multiply = by_panels if own else by_blas
    pool.run(lambda cut: multiply(*cut), cuts)
    return y
