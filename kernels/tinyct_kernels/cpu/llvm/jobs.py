"""A list of kernels, run one after another in a single call, each on several threads.

A kernel on a few rows is over before a sleeping thread would wake. So it is cut into tasks and posted in a
mailbox, which helpers watch for a short while after each job. A task gives the same bits whoever takes it.

A job is a row of int64: its own length, its kernel's address, its number of tasks, and the arguments.
"""

import ctypes
import inspect
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu.llvm import native
from tinyct_kernels.cpu.llvm.native import Value, cast, emit

PATIENCE = 1 << 20  # looks at an empty mailbox before a helper sleeps: about half a millisecond
HEADER = 3


# The annotations of a kernel's parameters.
class Array(Value):
    """C-contiguous, and indexed in words of four bytes."""


class Count(Value):
    pass


class Scalar(Value):
    pass


class Kernel:
    """Compiles a function whose last parameter is the number of a task. Its arrays come first."""

    def __init__(self, function: Callable[..., None]) -> None:
        *kinds, _ = (parameter.annotation for parameter in inspect.signature(function).parameters.values())
        self.arrays = kinds.count(Array)
        self.layout = struct.Struct("q" * HEADER + "".join("f4x" if x is Scalar else "q" for x in kinds))

        def body() -> None:
            arguments = [_argument(HEADER + n, kind) for n, kind in enumerate(kinds)]
            function(*arguments, Value("i64", "%task"))

        (self.address,) = native.build(native.write("@kernel(float* %job, i64 %task)", body), "kernel")


def _argument(slot: int, kind: Any) -> Value:
    """An array is passed by its `id`, to save time. Its data pointer follows the object's header."""
    job = Value("float*", "%job")
    if kind is Scalar:
        return job.one(2 * slot)
    if kind is Count:
        return job.integer(slot)
    field = cast(job.integer(slot) + object.__basicsize__, "float**", "inttoptr")
    return emit("float*", f"load float*, {field}")


class Jobs:
    """Nothing is computed until `run`."""

    def __init__(self, multiplications: int = 0) -> None:
        """There are as many threads as about so many multiplications can keep busy."""
        self.threads = min(pool.size(), multiplications // 30_000 + 1)
        self.rows: list[bytes] = []
        self.arrays: list[np.ndarray] = []  # kept alive

    def add(self, kernel: Kernel, tasks: int, *arguments: Any) -> None:
        arrays, numbers = arguments[: kernel.arrays], arguments[kernel.arrays :]
        self.arrays += arrays
        header = HEADER + len(arguments), kernel.address, tasks
        self.rows.append(kernel.layout.pack(*header, *map(id, arrays), *numbers))

    def share(self, count: int, unit: int = 1) -> tuple[int, int]:
        """Cut `count` into whole units, a few tasks for each thread: how many tasks, and how large."""
        step = -(-count // (4 * self.threads * unit)) * unit or unit
        return -(-count // step), step

    def run(self) -> None:
        table = b"".join(self.rows)
        pool.post(lambda box: _post(box, table, len(self.rows)), self.threads - 1, _help)


# A mailbox is the tasks not yet taken, those not yet done, whether helpers may wait, and the job's address.
SLOTS = "".join(
    f"%{name}.at = getelementptr i64, i64* %box, i64 {n}\n"
    for n, name in enumerate(["open", "due", "stay", "job"])
)
SOURCE = f"""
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
  %job.address = load i64, i64* %job.at
  %job = inttoptr i64 %job.address to i64*
  %kernel.at = getelementptr i64, i64* %job, i64 1
  %kernel.address = load i64, i64* %kernel.at
  %kernel = inttoptr i64 %kernel.address to void (i64*, i64)*
  call void %kernel(i64* %job, i64 %t)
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

; Post each job in turn, work on it, and wait for the tasks that others took.
define void @post(i64* %box, i64* %first, i64 %count) {{
start:
  {SLOTS}
  br label %post
post:
  %job = phi i64* [%first, %start], [%next, %done]
  %left = phi i64 [%count, %start], [%fewer, %done]
  %job.address = ptrtoint i64* %job to i64
  %tasks.at = getelementptr i64, i64* %job, i64 2
  %tasks = load i64, i64* %tasks.at
  store i64 %job.address, i64* %job.at
  store atomic i64 %tasks, i64* %due.at monotonic, align 8
  store atomic i64 %tasks, i64* %open.at release, align 8
  call void @watch(i64* %box, i64 0)
  br label %wait
wait:
  %due = load atomic i64, i64* %due.at acquire, align 8
  %busy = icmp sgt i64 %due, 0
  br i1 %busy, label %wait, label %done
done:
  %length = load i64, i64* %job
  %next = getelementptr i64, i64* %job, i64 %length
  %fewer = sub i64 %left, 1
  %more = icmp sgt i64 %fewer, 0
  br i1 %more, label %post, label %end
end:
  ret void
}}
"""

_addresses = native.build(SOURCE, "watch", "post")
_watch = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(_addresses[0])
_post = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64)(_addresses[1])


def _help(box: int) -> None:
    _watch(box, PATIENCE)
