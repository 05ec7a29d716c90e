"""Runs a list of jobs in a single call, each on several threads.

A kernel on a few rows is over before a sleeping thread would wake. So it is cut into tasks and posted in a
mailbox, which helpers watch for a short while after each job. A task gives the same bits whoever takes it.

A job is a row of int64: its own length, its kernel's address, its number of tasks, and the arguments.
"""

import ctypes

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu.llvm import native

HEADER = 3
PATIENCE = 1 << 22  # looks at an empty mailbox before a helper sleeps: about two milliseconds

# A mailbox is the tasks not yet taken, those not yet done, whether helpers may wait, the job, its arrays.
SLOTS = "".join(
    f"%{name}.at = getelementptr i64, i64* %box, i64 {n}\n"
    for n, name in enumerate(["open", "due", "stay", "job", "arrays"])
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
  %kernel = inttoptr i64 %kernel.address to void (i64*, i64, i64)*
  %arrays = load i64, i64* %arrays.at
  call void %kernel(i64* %job, i64 %arrays, i64 %t)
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
define void @post(i64* %box, i64* %first, i64 %count, i64 %arrays) {{
start:
  {SLOTS}
  store i64 %arrays, i64* %arrays.at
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
_post = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.py_object)(
    _addresses[1]
)


def _help(box: int) -> None:
    _watch(box, PATIENCE)


def run(jobs: bytes, count: int, arrays: tuple[np.ndarray, ...], threads: int) -> None:
    pool.post(lambda box: _post(box, jobs, count, arrays), threads - 1, _help)
