"""A layer's three matrix products, shared out over the pool.

Each goes to the first of these that takes it:

    llvm/thin.py   the forward product, under 64 rows
    panels.py      with AVX-512, any whose result has 64 rows or more, and a multiple of 64 columns;
                   with AVX2, the forward product from 256 rows
    BLAS           all others

Weights are read where they lie on every call, so training has no packed copy to renew.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import bfloat16, panels
from tinyct_kernels.cpu.jit import F, rows_of, serves
from tinyct_kernels.cpu.llvm import thin


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    return _linear(_product, x, weight, bias)


def bfloat16_linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    return _linear(_rounded_product, x, weight, bias)


def _linear(product: Callable[..., np.ndarray], x: np.ndarray, weight: np.ndarray, bias: Any) -> Any:
    if not serves(x, weight, bias):
        return None
    rows = rows_of(x)

    def backward(dy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        dy = rows_of(dy)
        dx, dweight = product(dy, weight).reshape(x.shape), product(dy.T, rows)
        return dx, dweight, None if bias is None else dy.sum(axis=0)

    if len(rows) < 64 and (result := thin.thin(x, weight, bias)):
        return result[0], backward
    return product(rows, weight.T, bias).reshape(*x.shape[:-1], -1), backward


def _rounded_product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """Only panels.py multiplies in bfloat16. What it leaves is faster in float32, and no less exact."""
    if panels.serves(a, b):
        pairs = bfloat16.paired(a, axis=1), bfloat16.paired(b, axis=0)
        if panels.serves(*pairs):
            return _product(*pairs, bias, paired=True)
    return _product(a, b, bias)


def _product(
    a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None, paired: bool = False
) -> np.ndarray:
    """a @ b + bias. Cutting the longer side of the result leaves each thread the least to read."""
    y = empty((len(a), b.shape[1]))
    work = max(len(a), 12) * b.size / 30  # with few rows, reading b takes the time
    (N, M), own = y.shape, panels.serves(a, b)

    def by_panels(rows: slice, columns: slice) -> None:
        shift = np.zeros(M, F) if bias is None else np.ascontiguousarray(bias)
        block = rows.start, rows.stop, columns.start, columns.stop
        panels.multiply(*_stored(a), *_stored(b), shift, y, *block, paired)

    def by_blas(rows: slice, columns: slice) -> None:
        block = np.matmul(a[rows], b[:, columns], out=y[rows, columns])
        if bias is not None:
            block += bias[columns]

    def cut(length: int, unit: int) -> list[slice]:
        parts = pool.parts(-(-length // unit), work)
        return [slice(part.start * unit, min(part.stop * unit, length)) for part in parts]

    if N >= M:
        cuts = [(rows, slice(0, M)) for rows in cut(N, panels.LANES if own else 1)]
    else:
        cuts = [(slice(0, N), columns) for columns in cut(M, panels.WIDE if own else 1)]
    multiply = by_panels if own else by_blas
    pool.run(lambda block: multiply(*block), cuts)
    return y


def _stored(x: np.ndarray) -> tuple[np.ndarray, bool]:
    """x as it lies in memory, and whether that is its transpose."""
    return (x, False) if x.flags.c_contiguous else (x.T, True)
