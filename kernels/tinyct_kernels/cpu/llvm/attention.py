"""Self-attention's forward pass. A task is one head.

Each lane of a vector is one query. The softmax then needs no sum across lanes, and the keys no padding.
A mask is -inf in the table, and keys that lie more than `before` or `after` places from all the queries are
skipped. Reads q (T, H*D), k and v (T, G*D), and the table (H, 2R + 1). A task has room for one sequence's
keys and values (L, D); for QUERIES queries, transposed (D, QUERIES), and their scores (L, QUERIES); and for
its row of the table.
"""

from collections.abc import Callable

import numpy as np

from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm.native import LANES, Value, choose, loop
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program, Scalar

QUERIES = 16
PARTS = range(0, QUERIES, LANES)  # the vectors that hold them
ROWS = 8 // len(PARTS)  # of a tile: it takes eight sums to hide their latency


def _tile(
    left: Callable[[int, Value], Value], right: Value, depth: Value, starts: list[Value]
) -> list[Value]:
    """For each row r and each part: its start + the sum over k of left(r, k) * right[k, part]."""

    def add(k: Value, *sums: Value) -> list[Value]:
        rights = [right[k * QUERIES + part] for part in PARTS]
        terms = [u * v for u in (left(r, k) for r in range(ROWS)) for v in rights]
        return [total + term for total, term in zip(sums, terms)]

    return loop(0, depth, 1, add, *starts)


def _each_square(D: Value, body: Callable[[Value, Value], None]) -> None:
    def one(part: Value) -> None:
        loop(0, D, LANES, lambda d: body(part, d))

    loop(0, QUERIES, LANES, one)


@Kernel
def _attend(
    q: Array, k: Array, v: Array, y: Array, offsets: Array, table: Array, room: Array,
    sequences: Count, longest: Count, reach: Count, C: Count, D: Count, size: Count,
    group: Count, before: Count, after: Count, scale: Scalar, head: Count,
) -> None:  # fmt: skip
    keys = room + head * size
    values = keys + longest * D
    turned = values + longest * D
    p = turned + D * QUERIES
    by_distance = p + (longest + ROWS) * QUERIES + longest  # by the query's position less the key's

    shared = C // group  # the width of k and v

    def look_up(distance: Value) -> None:
        column = choose(choose(reach - distance, "gt", 0), "lt", reach * 2)
        by_distance[distance] = table.read(head * (reach * 2 + 1) + column, 1)

    def sequence(s: Value) -> None:
        first = offsets.integer(s)
        L = offsets.integer(s + 1) - first
        qh, yh = (x + first * C + head * D for x in (q, y))
        kh, vh = (x + first * shared + head // group * D for x in (k, v))

        def clipped(j: Value) -> Value:
            """Past the end, the last row repeats."""
            return choose(j, "lt", L - 1)

        def copy(j: Value, d: Value) -> None:
            keys[j * D + d], values[j * D + d] = kh[j * shared + d], vh[j * shared + d]

        def copy_row(j: Value) -> None:
            loop(0, D, LANES, lambda d: copy(j, d))

        def some_queries(i: Value) -> None:
            low, high = choose(i - before, "gt", 0), choose(i + QUERIES + after, "lt", L)

            def turn_in(part: Value, d: Value) -> None:
                square = [qh[clipped(i + part + r) * C + d] * scale for r in range(LANES)]
                for r, vector in enumerate(n.transpose(square)):
                    turned[(d + r) * QUERIES + part] = vector

            def score(j: Value, *peaks: Value) -> list[Value]:
                rows = [clipped(j + r) for r in range(ROWS)]
                starts = [keys + row * D for row in rows]
                biases = [by_distance[i + part - row] for row in rows for part in PARTS]
                highest = list(peaks)
                for cell, scores in enumerate(_tile(lambda r, d: starts[r].one(d), turned, D, biases)):
                    p[j * QUERIES + cell * LANES] = scores
                    highest[cell % len(PARTS)] = choose(highest[cell % len(PARTS)], "gt", scores)
                return highest

            def weigh(j: Value, *totals: Value) -> list[Value]:
                weights = [n.exp(p[j * QUERIES + part] - peak) for part, peak in zip(PARTS, peaks)]
                for part, weight in zip(PARTS, weights):
                    p[j * QUERIES + part] = weight
                return [total + weight for total, weight in zip(totals, weights)]

            def mix(d: Value) -> None:
                seen, zeros = values + low * D + d, [n.lift(0.0)] * ROWS * len(PARTS)
                sums = _tile(lambda r, j: seen.one(j * D + r), p + low * QUERIES, high - low, zeros)
                for cell, total in enumerate(sums):
                    turned[d * QUERIES + cell * LANES] = total * shares[cell % len(PARTS)]

            def turn_out(back: Value, d: Value) -> None:
                """Backwards, so that the last row is written after its repeats."""
                part = n.lift(PARTS[-1]) - back
                square = n.transpose([turned[(d + r) * QUERIES + part] for r in range(LANES)])
                for r in reversed(range(LANES)):
                    yh[clipped(i + part + r) * C + d] = square[r]

            _each_square(D, turn_in)
            peaks = loop(low, high, ROWS, score, *[-np.inf] * len(PARTS))
            shares = [n.lift(1.0) / total for total in loop(low, high, 1, weigh, *[0.0] * len(PARTS))]
            loop(0, D, ROWS, mix)
            _each_square(D, turn_out)

        loop(0, L, 1, copy_row)
        loop(0, L, QUERIES, some_queries)

    loop(n.lift(0) - longest, longest + QUERIES, 1, look_up)
    loop(0, sequences, 1, sequence)


def attend(
    p: Program, q: Place, k: Place, v: Place, y: Place, offsets: Place, table: Place,
    longest: int, scale: float | None, sight: tuple[int, int] | None = None,
) -> None:  # fmt: skip
    (_, C), (H, columns) = q.shape, table.shape
    D = C // H
    p.expect(q.shape[0] * C)
    size = 2 * longest * D + (D + longest + ROWS + longest // 8 + 2) * QUERIES
    sizes = (
        offsets.shape[0] - 1,
        longest,
        columns // 2,
        C,
        D,
        size,
        C // k.shape[1],
        *(sight or (longest, longest)),
    )
    p.add(
        _attend, H, q, k, v, y, offsets, table, p.room(H, size), *sizes, D**-0.5 if scale is None else scale
    )
