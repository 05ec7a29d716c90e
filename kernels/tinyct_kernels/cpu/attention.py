"""Attention over packed sequences, one head of one sequence at a time, BLOCK queries at a time.

Reads q (queries, H*D), k and v (keys, G*D), and the table (H, 2R + 1). Saves nothing: the backward
pass computes each block of weights again. A head is first copied into buffers padded with zeros to
whole tiles, so that every product is product.py's. Absent ranks, and an absent table, have no rows.

A block meets only the run of keys that its window and its ranks let it see. Each query head writes a dk and
a dv of its own, and those of a group are added up afterwards.
"""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Float, Int, Integers, Keys, Matrix, OutMatrix, borrowing, fold
from tinyct_kernels.cpu.product import ROWS, add_product, round_up
from tinyct_kernels.cpu.vectors import LANES, affine, row_largest, row_total, turn, zeros

BLOCK = 32
NO_WINDOW = 1 << 40


@borrowing
def _load(source: Any, first: Any, count: Any, head: Any, size: Any, scale: Any, buffer: Any) -> None:
    for t in range(count):
        affine(source[first + t, head * size :], scale, 0, buffer[t], size)


@borrowing
def _load_turned(source: Any, first: Any, count: Any, head: Any, size: Any, buffer: Any) -> None:
    """A square at a time, if there are whole ones. Past the last row it repeats that, for no one to see."""
    for t in range(0, count, LANES):
        for d in range(0, size - LANES + 1, LANES):
            turn(source[first : first + count], buffer, t, head * size + d, d, t)
    for d in range(size - size % LANES, size):
        for t in range(count):
            buffer[d, t] = source[first + t, head * size + d]


@borrowing
def _store(buffer: Any, first: Any, count: Any, head: Any, size: Any, scale: Any, target: Any) -> None:
    for t in range(count):
        affine(buffer[t], scale, 0, target[first + t, head * size :], size)


@borrowing
def _clear(buffer: Any) -> None:
    flat = buffer.reshape(-1)
    for n in range(len(flat)):
        flat[n] = 0


@jit.helper
def _row_length(count: Any) -> Any:
    """Whole vectors, and if many, an odd number: rows a power of two apart share their place in the cache."""
    length = round_up(count, LANES)
    return length if length < 256 else length | LANES


@jit.helper
def _skipping(key: Any, count: Any) -> Any:
    """The key whose n-th child is this one's child count + n: see `fold`."""
    return np.uint32(np.uint32(key) + np.uint32(count) * np.uint32(0x9E3779B9))


@borrowing
def _in_sight(count: Any, K: Any, query_rank: Any, key_rank: Any, level: Any, window: Any) -> Any:
    """The first key that `count` queries need, on a whole vector, and how many from there on."""
    start = min(max(level - window, 0), K) // LANES * LANES
    stop = min(max(level + count + window, start), K)
    if len(key_rank):
        highest = query_rank[0]
        for i in range(count):
            highest = max(highest, query_rank[i])
        while stop > start and key_rank[stop - 1] > highest:
            stop -= 1
    return start, stop - start


@borrowing
def _softmax(
    p: Any, count: Any, K: Any, query_rank: Any, key_rank: Any, table: Any, level: Any, window: Any
) -> None:
    """Scores to weights, for `count` queries and K keys. The first query is level with key `level`."""
    jit.wide()
    reach = len(table) // 2
    for i in range(count):
        row = p[i]
        if len(table):
            for j in range(K):
                row[j] += table[min(max(j - level - i, -reach), reach) + reach]
        if len(key_rank):
            for j in range(K):
                row[j] = row[j] if key_rank[j] <= query_rank[i] else F(-np.inf)
        for j in range(min(level + i - window, K)):
            row[j] = -np.inf
        for j in range(min(max(level + i + window + 1, 0), K), len(row)):
            row[j] = -np.inf
    for i in range(count):
        affine(p[i], 1, -row_largest(p, i), p[i], p.shape[1])
    flat = p[:count].reshape(-1)  # one long loop vectorises where short rows would not
    for n in range(len(flat)):
        flat[n] = jit.exp(flat[n])
    for i in range(count):
        total = row_total(p, i)
        affine(p[i], F(0) if total == 0 else F(1) / total, 0, p[i], p.shape[1])


@jit.kernel
def _attend(
    first_task: Int, last_task: Int, q: Matrix, k: Matrix, v: Matrix, table: Matrix, heads: Int, scale: Float,
    offsets: Integers, key_offsets: Integers, query_rank: Integers, key_rank: Integers, window: Int,
    keys: Keys, site: Int, threshold: Int, keep_scale: Float,
    dy: Matrix, out: OutMatrix, dk: OutMatrix, dv: OutMatrix, dtable: OutMatrix,
) -> None:  # fmt: skip
    """Task n * heads + h is head h of sequence n. With no rows in dy, `out` gets y; otherwise it gets dq."""
    size, back, reach = q.shape[1] // heads, len(dy) > 0, table.shape[1] // 2
    group = q.shape[1] // k.shape[1]
    for n in range(first_task // heads, round_up(last_task, heads) // heads):
        q0, k0 = offsets[n], key_offsets[n]
        Q, K = offsets[n + 1] - q0, key_offsets[n + 1] - k0
        D, block = round_up(size, LANES), min(round_up(Q, ROWS), BLOCK)
        padded = _row_length(K)
        by_query, by_pair = zeros((3, block, D)), zeros((3, 1, block * padded))
        kt, vh = zeros((1, D, padded))[0], zeros((1, padded, D))[0]
        vt, by_key = zeros((1, D, padded * back))[0], zeros((3, padded * back, D))  # for the backward pass
        kh, dkh, dvh = by_key[0], by_key[1], by_key[2]

        first_head = max(first_task - n * heads, 0)
        for head in range(first_head, min(last_task - n * heads, heads)):
            if head == first_head or head % group == 0:
                _load_turned(k, k0, K, head // group, size, kt)
                if back:
                    _load(k, k0, K, head // group, size, F(1), kh)
                    _load_turned(v, k0, K, head // group, size, vt)
                else:
                    _load(v, k0, K, head // group, size, F(1), vh)
            if back:
                _clear(dkh), _clear(dvh)

            for start in range(0, Q, BLOCK):
                first, count, level = q0 + start, min(Q - start, BLOCK), start + K - Q
                ranks = query_rank[first:]
                low, seen = _in_sight(count, K, ranks, key_rank[k0 : k0 + K], level, window)
                rows, width = round_up(count, ROWS), min(_row_length(seen), padded - low)
                qh, result, dout = by_query[0, :rows], by_query[1, :rows], by_query[2, :rows]
                p = by_pair[0, 0, : rows * width].reshape(rows, width)
                kept = by_pair[min(threshold, 1), 0, : rows * width].reshape(rows, width)
                _clear(qh[count:]), _clear(result), _clear(p), _clear(kept[count:])
                _load(q, first, count, head, size, scale, qh)
                add_product(qh, kt, p, low)
                _softmax(p, count, seen, ranks, key_rank[k0 + low : k0 + K], table[head], level - low, window)
                for i in range(count if threshold else 0):
                    key = fold(fold(keys[first + i], site), head)
                    jit.drop(p[i], _skipping(key, low), threshold, keep_scale, kept[i])
                if not back:
                    add_product(kept, vh[low:], result, 0)
                    _store(result, first, count, head, size, F(1), out)
                    continue

                ds = by_pair[2, 0, : rows * width].reshape(rows, width)
                _clear(dout[count:]), _clear(ds)
                _load(dy, first, count, head, size, F(1), dout)
                add_product(kept.T, dout, dvh[low : low + width], 0)
                add_product(dout, vt, ds, low)
                for i in range(count):  # the softmax's gradient; p times the mask is `kept`
                    mean = jit.dot(ds[i], kept[i])
                    for j in range(width):
                        ds[i, j] = ds[i, j] * kept[i, j] - mean * p[i, j]
                    for j in range(seen if table.size else 0):
                        dtable[head, min(max(low + j - level - i, -reach), reach) + reach] += ds[i, j]
                add_product(ds.T, qh, dkh[low : low + width], 0)
                add_product(ds, kh[low:], result, 0)
                _store(result, first, count, head, size, scale, out)
            if back:
                _store(dkh, k0, K, head, size, F(1), dk)
                _store(dvh, k0, K, head, size, F(1), dv)


def _cuts(offsets: np.ndarray, key_offsets: np.ndarray, heads: int, size: int, window: int) -> list[int]:
    """Where each thread's tasks start and end. It gets an equal share of the work, not of the tasks."""
    if len(offsets) == 2 and offsets[1] == 1:  # a new token
        return [0, *(share.stop for share in pool.parts(heads, int(key_offsets[1]) * heads * size))]
    seen = np.minimum(np.diff(key_offsets), 2 * window + BLOCK)
    work = np.cumsum(np.repeat((np.diff(offsets) + LANES) * (seen + LANES), heads))
    shares = pool.parts(int(work[-1]), work[-1] * size / 16)
    return [0, *np.searchsorted(work, [share.stop for share in shares], side="right").tolist()]


def attention(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    table: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    *,
    heads: int,
    offsets: np.ndarray,
    key_offsets: np.ndarray | None = None,
    ranks: tuple[np.ndarray, np.ndarray] | None = None,
    window: int | None = None,
    kv_heads: int | None = None,
    scale: float | None = None,
    noise: Any = None,
) -> Any:
    if not jit.serves(q, k, v, table) or bias is not None or v.shape != k.shape:
        return None
    q, k, v, size = jit.rows_of(q), jit.rows_of(k), jit.rows_of(v), q.shape[1] // heads
    relative = np.empty((heads, 0), F) if table is None else jit.rows_of(table)
    ends = jit.integers(offsets), jit.integers(offsets if key_offsets is None else key_offsets)
    sight = NO_WINDOW if window is None else min(window, NO_WINDOW)
    rule = (*ends, *map(jit.integers, ranks or (offsets[:0], offsets[:0])), sight)
    inputs = q, k, v, relative, heads, size**-0.5 if scale is None else scale, *rule, *jit.unpack(noise)

    cuts = _cuts(*ends, heads, size, sight)

    def run(dy: np.ndarray, dk: np.ndarray, dv: np.ndarray) -> tuple[np.ndarray, ...]:
        shares = range(len(cuts) - 1)
        out, dtables = empty(q.shape), np.zeros((len(shares), *relative.shape), F)
        jit.each(lambda n: _attend(cuts[n], cuts[n + 1], *inputs, dy, out, dk, dv, dtables[n]), shares)
        return out, dk, dv, dtables

    def backward(dy: np.ndarray) -> tuple[np.ndarray, ...]:
        dq, dk, dv, dtables = run(jit.rows_of(dy), empty((len(k), q.shape[1])), empty((len(v), q.shape[1])))
        if kv_heads is not None:
            dk, dv = (dx.reshape(len(k), kv_heads, -1, size).sum(axis=2).reshape(k.shape) for dx in (dk, dv))
        return dq, dk, dv, dtables.sum(axis=0)

    nothing = np.empty((0, 0), F)
    return run(nothing, nothing, nothing)[0], backward
