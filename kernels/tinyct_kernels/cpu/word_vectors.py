"""A step of word2vec or of GloVe: loss, gradient and update, on the rows that are used and no others.

The reference op is `WordVectors.updates`. As there, all the gradients of a run of items are taken before
any row moves. It is one thread's work, since each run starts from the last one's rows.
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Int, Integers, OutMatrix, Vector

Ids = Annotated[np.ndarray, types.Array(types.int32, 2, "C", readonly=True)]
AHEAD = 2  # items; their rows lie anywhere in memory, and are asked for before they are needed


@jit.intrinsic
def _prefetch(context: Any, table: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, byte, int32 = (
            context.make_array(table)(context, builder, arguments[0]),
            cgutils.voidptr_t,
            ir.IntType(32),
        )
        address = cgutils.get_item_pointer(context, builder, table, array, arguments[1:])
        kind = ir.FunctionType(ir.VoidType(), [byte, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(function, [builder.bitcast(address, byte), int32(0), int32(2), int32(1)])
        return context.get_dummy_value()

    return types.void(table, types.intp, types.intp), generate


@jit.borrowing
def _ask_for(table: Any, row: Any) -> None:
    for d in range(0, table.shape[1], 16):
        _prefetch(table, row, d)


@jit.borrowing
def _add(y: Any, scale: Any, x: Any) -> None:
    for d in range(len(y)):
        y[d] += scale * x[d]


@jit.borrowing
def _word2vec_run(
    v: Any, u: Any, inputs: Any, outputs: Any, lr: Any, means: Any, dmeans: Any, dscores: Any
) -> Any:
    total, product, K = 0.0, 1.0, outputs.shape[1]
    for n in range(len(inputs)):
        for k in range(K if n + AHEAD < len(inputs) else 0):
            _ask_for(u, outputs[n + AHEAD, k])
        words = 0
        for word in inputs[n]:
            words += word >= 0
        share = F(1) / F(words)
        for word in inputs[n]:
            if word >= 0:
                _add(means[n], share, v[word])
        for k in range(K):
            dscores[n, k] = jit.dot(u[outputs[n, k]], means[n])
        for k in range(K):
            sign = F(1) if k else F(-1)
            z = sign * dscores[n, k]
            small = jit.exp(-abs(z))  # softplus(z) = max(z, 0) + log(1 + small)
            total, product = total + (z + abs(z)) / 2, product * (1 + small)
            if product > 1e300:  # one logarithm serves many terms
                total, product = total + np.log(product), 1.0
            dscores[n, k] = sign * (F(1) if z > 0 else small) / (F(1) + small)
        for k in range(K):
            _add(dmeans[n], dscores[n, k], u[outputs[n, k]])
    for n in range(len(inputs)):
        for k in range(K):
            _add(u[outputs[n, k]], -lr * dscores[n, k], means[n])
        for word in inputs[n]:
            if word >= 0:
                _add(v[word], -lr, dmeans[n])
    return total + np.log(product)


@jit.kernel
def _word2vec(v: OutMatrix, u: OutMatrix, inputs: Ids, outputs: Ids, run: Int, lr: Float) -> Any:
    dscores, total = np.empty((run, outputs.shape[1]), F), 0.0
    for start in range(0, len(inputs), run):
        some, rows = slice(start, start + run), np.zeros((2, run, v.shape[1]), F)
        total += _word2vec_run(v, u, inputs[some], outputs[some], lr, rows[0], rows[1], dscores)
    return total


@jit.borrowing
def _glove_gradients(
    w: Any,
    other: Any,
    b: Any,
    other_b: Any,
    i: Any,
    j: Any,
    log_count: Any,
    weight: Any,
    dw: Any,
    dother: Any,
    db: Any,
) -> Any:
    total = 0.0
    for n in range(len(i)):
        if n + AHEAD < len(i):
            _ask_for(w, i[n + AHEAD]), _ask_for(other, j[n + AHEAD])
        error = jit.dot(w[i[n]], other[j[n]]) + b[i[n], 0] + other_b[j[n], 0] - log_count[n]
        total += weight[n] * error * error
        db[n, 0] = F(2) * weight[n] * error
        _add(dw[n], db[n, 0], other[j[n]])
        _add(dother[n], db[n, 0], w[i[n]])
    return total


@jit.borrowing
def _adagrad(table: Any, squares: Any, ids: Any, gradients: Any, lr: Any) -> None:
    for n in range(len(ids)):
        _ask_for(squares, ids[min(n + 2 * AHEAD, len(ids) - 1)])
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
    db, total = np.empty((run, 1), F), 0.0
    for start in range(0, len(i), run):
        some, d = slice(start, start + run), np.zeros((2, run, w.shape[1]), F)
        total += _glove_gradients(
            w, other, b, other_b, i[some], j[some], log_count[some], weight[some], d[0], d[1], db
        )
        _adagrad(w, w2, i[some], d[0], lr)
        _adagrad(other, other2, j[some], d[1], lr)
        _adagrad(b, b2, i[some], db, lr)
        _adagrad(other_b, other_b2, j[some], db, lr)
    return total


def _serves(tables: list[np.ndarray]) -> bool:
    return jit.serves(*tables) and all(x.flags.c_contiguous and x.flags.writeable for x in tables)


def word2vec(tables: list[np.ndarray], items: list[np.ndarray], run: int, lr: float) -> float | None:
    ids = [np.ascontiguousarray(x, np.int32) for x in items]
    return _word2vec(*tables, *ids, run, lr) if _serves(tables) else None


def glove(tables: list[np.ndarray], items: list[np.ndarray], run: int, lr: float) -> float | None:
    arrays = *map(jit.integers, items[:2]), *(np.ascontiguousarray(x, F) for x in items[2:])
    return _glove(*tables, *arrays, run, lr) if _serves(tables) else None
