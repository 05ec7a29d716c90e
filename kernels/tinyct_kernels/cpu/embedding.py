"""The gradient of a lookup: add each row of dy (T, C) to the row of the table (V, C) that its id names.

Each thread owns the ids of one remainder, so no two write to a row, and each row is summed in order.
"""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu.jit import F, Int, Integers, Matrix, OutMatrix, integers, kernel, rows_of, serves


@kernel
def _scatter(dy: Matrix, ids: Integers, remainder: Int, divisor: Int, dtable: OutMatrix) -> None:
    for t in range(len(ids)):
        if ids[t] % divisor == remainder:
            row = dtable[ids[t]]
            for c in range(len(row)):
                row[c] += dy[t, c]


def embedding(table: np.ndarray, *, ids: np.ndarray) -> Any:
    if not serves(table):
        return None
    flat = integers(ids).flatten()  # a copy, so that they are still in range when backward runs

    def backward(dy: np.ndarray) -> tuple[np.ndarray]:
        dy, dtable, count = rows_of(dy), np.zeros(table.shape, F), len(pool.parts(len(table), dy.size))
        pool.run(lambda n: _scatter(dy, flat, n, count, dtable), range(count))
        return (dtable,)

    return table[ids], backward
