"""A step of word2vec or of GloVe: loss, gradient and update, on the rows that are used and no others.

The twin is `WordVectors.updates`. As there, all the gradients of a run of items are taken before any row
moves. It is one thread's work, since each run starts from the last one's rows.
"""

from typing import Annotated, Any

import numpy as np
from numba import types

from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Int, Integers, OutMatrix, Vector

Ids = Annotated[np.ndarray, types.Array(types.int32, 2, "C", readonly=True)]


@jit.inlined
def _add(y: Any, scale: Any, x: Any) -> None:
    for d in range(len(y)):
        y[d] += scale * x[d]


@jit.kernel
def _word2vec(v: OutMatrix, u: OutMatrix, inputs: Ids, outputs: Ids, run: Int, lr: Float) -> Any:
    means, dmeans = np.empty((run, v.shape[1]), F), np.empty((run, v.shape[1]), F)
    dscores, shares, total = np.empty((run, outputs.shape[1]), F), np.empty(run, F), 0.0
    for start in range(0, len(inputs), run):
        count = min(run, len(inputs) - start)
        means[:], dmeans[:] = 0, 0
        for n in range(count):
            mean, words, product = means[n], 0, 1.0
            for word in inputs[start + n]:
                words += word >= 0
            shares[n] = F(1) / F(words)
            for word in inputs[start + n]:
                if word >= 0:
                    _add(mean, shares[n], v[word])
            for k in range(outputs.shape[1]):
                dscores[n, k] = jit.dot(u[outputs[start + n, k]], mean)
            for k in range(outputs.shape[1]):
                sign = F(1) if k else F(-1)
                z = sign * dscores[n, k]
                small = jit.exp(-abs(z))  # softplus(z) = max(z, 0) + log(1 + small)
                total, product = total + max(z, F(0)) + (z - z), product * (1 + small)  # a NaN must show
                if product > 1e300:
                    total, product = total + np.log(product), 1.0
                dscores[n, k] = sign * (F(1) if z > 0 else small) / (F(1) + small)
                _add(dmeans[n], dscores[n, k], u[outputs[start + n, k]])
            total += np.log(product)
        for n in range(count):
            for k in range(outputs.shape[1]):
                _add(u[outputs[start + n, k]], -lr * dscores[n, k], means[n])
            for word in inputs[start + n]:
                if word >= 0:
                    _add(v[word], -lr * shares[n], dmeans[n])
    return total


@jit.helper
def _adagrad(table: Any, squares: Any, ids: Any, gradients: Any, lr: Any) -> None:
    for n in range(len(ids)):
        square, g = squares[ids[n]], gradients[n]
        for d in range(len(g)):
            square[d] += g[d] * g[d]
    for n in range(len(ids)):
        row, square, g = table[ids[n]], squares[ids[n]], gradients[n]
        for d in range(len(g)):
            row[d] -= lr * g[d] / np.sqrt(square[d])


@jit.kernel
def _glove(
    w: OutMatrix, other: OutMatrix, b: OutMatrix, other_b: OutMatrix,
    w2: OutMatrix, other2: OutMatrix, b2: OutMatrix, other_b2: OutMatrix,
    i: Integers, j: Integers, log_count: Vector, weight: Vector, run: Int, lr: Float,
) -> Any:  # fmt: skip
    dw, dother = np.empty((run, w.shape[1]), F), np.empty((run, w.shape[1]), F)
    db, total = np.empty((run, 1), F), 0.0
    for start in range(0, len(i), run):
        rows, columns = i[start : start + run], j[start : start + run]
        dw[:], dother[:] = 0, 0
        for n in range(len(rows)):
            left, right = w[rows[n]], other[columns[n]]
            error = jit.dot(left, right) + b[rows[n], 0] + other_b[columns[n], 0] - log_count[start + n]
            total += weight[start + n] * error * error
            db[n, 0] = F(2) * weight[start + n] * error
            _add(dw[n], db[n, 0], right)
            _add(dother[n], db[n, 0], left)
        _adagrad(w, w2, rows, dw, lr)
        _adagrad(other, other2, columns, dother, lr)
        _adagrad(b, b2, rows, db, lr)
        _adagrad(other_b, other_b2, columns, db, lr)
    return total


def _serves(tables: list[np.ndarray]) -> bool:
    return jit.serves(*tables) and all(x.flags.c_contiguous and x.flags.writeable for x in tables)


def word2vec(tables: list[np.ndarray], items: list[np.ndarray], run: int, lr: float) -> float | None:
    ids = [np.ascontiguousarray(x, np.int32) for x in items]
    return _word2vec(*tables, *ids, run, lr) if _serves(tables) else None


def glove(tables: list[np.ndarray], items: list[np.ndarray], run: int, lr: float) -> float | None:
    arrays = *map(jit.integers, items[:2]), *(np.ascontiguousarray(x, F) for x in items[2:])
    return _glove(*tables, *arrays, run, lr) if _serves(tables) else None
