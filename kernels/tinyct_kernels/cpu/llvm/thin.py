"""y = x @ weightᵀ + bias for a few rows: one sentence, or one new token.

The time goes in reading the weight, so it is read once, where it lies, as dot products.

A product is over before a sleeping thread would wake. So it is cut into tasks and posted in a mailbox, which
helpers watch for a short while after each product. A task gives the same bits whoever takes it.
"""

import ctypes
import inspect
from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu.llvm import native
from tinyct_kernels.cpu.llvm.native import LANES, Count, Floats, Value, choose, loop, pick

COLUMNS, MOST_ROWS = 4, 128
ROWS = 4 if LANES == 16 else 3  # of x in a tile, whose sums must fit the registers
LINE = 16  # floats in a line of the cache
PATIENCE = 1 << 20  # looks at an empty mailbox before a helper sleeps: about half a millisecond


def _tile(
    x: Value, w: Value, b: Value, y: Value, K: Value, M: Value, rows: int, ahead: Value, pace: Value
) -> Value:
    """`rows` by COLUMNS of y. Meanwhile it fetches from `ahead`, `pace` apart, and returns how far it got."""
    cells = [(i, j) for j in range(COLUMNS) for i in range(rows)]

    def add(k: Value, ahead: Value, *sums: Value) -> list[Value]:
        left, right = [x[K * i + k] for i in range(rows)], [w[K * j + k] for j in range(COLUMNS)]
        for _ in range(COLUMNS * LANES // LINE):
            native.prefetch(ahead := ahead + pace)
        return [ahead, *(total + left[i] * right[j] for total, (i, j) in zip(sums, cells))]

    ahead, *totals = loop(0, K, LANES, add, ahead, *[0.0] * len(cells))
    even, odd = (range(n, 2 * LANES, 2) for n in (0, 1))
    for i in range(rows):
        sums = totals[i::rows]
        for _ in range(LANES.bit_length() - 1):  # adding neighbouring lanes leaves one for each sum
            sums = [pick(u, v, even) + pick(u, v, odd) for u, v in zip(sums[::2], sums[1::2] or sums)]
        y[M * i] = pick(sums[0], sums[0], range(COLUMNS)) + b.read(0, COLUMNS)
    return ahead


def task(
    x: Floats, w: Floats, b: Floats, y: Floats,
    N: Count, K: Count, M: Count, step: Count, pace: Count, t: Count,
) -> None:  # fmt: skip
    """Task t is `step` columns of y. The last tile steps back to fit.

    The tiles of COLUMNS columns share out the fetching of the next ones' weights, so memory is never idle.
    """

    def columns(wanted: Value) -> None:
        j, whole = choose(wanted, "lt", M - COLUMNS), N - N % ROWS

        def tiles(start: Any, stop: Value, rows: int, ahead: Value) -> list[Value]:
            def one(i: Value, ahead: Value) -> list[Value]:
                return [_tile(x + i * K, w + j * K, b + j, y + i * M + j, K, M, rows, ahead, pace)]

            return loop(start, stop, rows, one, ahead)

        tiles(whole, N, 1, *tiles(0, whole, ROWS, w + (j + COLUMNS) * K))

    loop(t * step, choose(t * step + step, "lt", M), COLUMNS, columns)


# A mailbox is the tasks not yet taken, those not yet done, whether helpers may wait, and then the job.
JOB = [*inspect.signature(task).parameters][:-1]
ARGUMENTS = ", ".join(f"i64 %{name}" for name in JOB)
SLOTS = "".join(
    f"%{name}.at = getelementptr i64, i64* %box, i64 {n}\n"
    for n, name in enumerate(["open", "due", "stay", *JOB])
)
READ = "".join(f"%{name} = load i64, i64* %{name}.at\n" for name in JOB)
SOURCE = f"""
{native.write(task)}

; Take tasks until there has been none for `patience` looks. The job is read only once a task is held.
define void @watch(i64* %box, i64 %patience) {{
start:
  {SLOTS}
  br label %look
look:
  %looks = phi i64 [0, %start], [0, %take], [0, %work], [%another, %idle]
  %open = load atomic i64, i64* %open.at monotonic, align 8
  %any = icmp sgt i64 %open, 0
  br i1 %any, label %take, label %idle
take:
  %t = sub i64 %open, 1
  %swap = cmpxchg i64* %open.at, i64 %open, i64 %t acquire monotonic
  %taken = extractvalue {{i64, i1}} %swap, 1
  br i1 %taken, label %work, label %look
work:
  {READ}
  call void @task({ARGUMENTS}, i64 %t)
  %due = atomicrmw sub i64* %due.at, i64 1 release
  br label %look
idle:
  %another = add i64 %looks, 1
  %stay = load atomic i64, i64* %stay.at monotonic, align 8
  %limit = mul i64 %patience, %stay
  %again = icmp slt i64 %another, %limit
  br i1 %again, label %look, label %end
end:
  ret void
}}

; Post a job, work on it, and wait for the tasks that others took.
define void @post(i64* %box, i64 %tasks, {ARGUMENTS}) {{
start:
  {SLOTS}
  {"".join(f"store i64 %{name}, i64* %{name}.at " for name in JOB)}
  store atomic i64 %tasks, i64* %due.at monotonic, align 8
  store atomic i64 %tasks, i64* %open.at release, align 8
  call void @watch(i64* %box, i64 0)
  br label %wait
wait:
  %due = load atomic i64, i64* %due.at acquire, align 8
  %busy = icmp sgt i64 %due, 0
  br i1 %busy, label %wait, label %end
end:
  ret void
}}
"""

_watch, _post = native.build(SOURCE, watch=[ctypes.c_int64] * 2, post=[ctypes.c_int64] * (2 + len(JOB)))


def thin(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    """The op `linear`, with no backward pass: ../linear.py adds one."""
    (M, K), bias = weight.shape, np.zeros(len(weight), np.float32) if bias is None else bias
    if not (0 < x.size <= MOST_ROWS * K and M >= COLUMNS and native.serves(K, x, weight, bias)):
        return None
    y, threads = np.empty((*x.shape[:-1], M), np.float32), min(pool.size(), M * K // 30_000 + 1)
    N, step = x.size // K, -(-M // (4 * threads * COLUMNS)) * COLUMNS
    pace = -(-LINE // sum(divmod(N, ROWS)))
    job = -(-M // step), id(x), id(weight), id(bias), id(y), N, K, M, step, pace
    pool.post(lambda box: _post(box, *job), threads - 1, lambda box: _watch(box, PATIENCE))
    return y, None
