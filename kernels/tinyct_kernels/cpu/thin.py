"""y = x @ weightᵀ + bias for a few rows: one sentence, or one new token.

The time goes in reading the weight, so it is read once, where it lies, as dot products. The code is LLVM's
own, which compiles in a moment and without Numba, so even a process's first sentence can use it.

A product is over before a sleeping thread would wake. So it is cut into tasks and posted in a mailbox, which
helpers watch for a short while after each product. A task gives the same bits whoever takes it.
"""

import ctypes
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tinyct_kernels import pool

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features().flatten()
LANES, ROWS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)  # of a vector; and of x in a tile
COLUMNS, MOST_ROWS = 4, 128
PATIENCE = 1 << 20  # looks at an empty mailbox before a helper sleeps: about half a millisecond
V, QUAD = f"<{LANES} x float>", f"<{COLUMNS} x float>"


def _tile(rows: int) -> str:
    """`rows` by COLUMNS of y. Meanwhile the next COLUMNS rows of the weight are fetched."""
    cells = [f"{i}_{j}" for i in range(rows) for j in range(COLUMNS)]
    operands = [("x", i) for i in range(rows)] + [("w", j) for j in range(COLUMNS)]
    code = [
        f"define internal void @tile{rows}(float* %x, float* %w, float* %b, float* %y, i64 %K, i64 %M) {{"
    ]
    code += ["start:", "br label %loop", "loop:", "%k = phi i64 [0, %start], [%next, %loop]"]
    code += [f"%old{c} = phi {V} [zeroinitializer, %start], [%sum{c}, %loop]" for c in cells]
    for name, n in operands:
        code += _address(f"{name}{n}", name, n, "%K", "%k", V)
        code += [f"%{name}{n} = load {V}, {V}* %at{name}{n}, align 4"]
    for j in range(COLUMNS):
        code += _address(f"ahead{j}", "w", COLUMNS + j, "%K", "%k", "i8")
        code += [f"call void @llvm.prefetch.p0i8(i8* %atahead{j}, i32 0, i32 3, i32 1)"]
    for c in cells:
        code += [f"%term{c} = fmul contract {V} %x{c[0]}, %w{c[2]}"]
        code += [f"%sum{c} = fadd contract {V} %old{c}, %term{c}"]
    code += [f"%next = add i64 %k, {LANES}", "%more = icmp slt i64 %next, %K"]
    code += ["br i1 %more, label %loop, label %done", "done:"]

    sums = [f"sum{c}" for c in cells]  # adding neighbouring lanes, again and again, leaves one lane for each
    for _ in range(LANES.bit_length() - 1):
        for u, v in zip(sums[::2], sums[1::2] or sums):
            code += [
                _pick(f"{u}e", u, v, range(0, 2 * LANES, 2)),
                _pick(f"{u}o", u, v, range(1, 2 * LANES, 2)),
            ]
            code += [f"%{u}s = fadd {V} %{u}e, %{u}o"]
        sums = [f"{u}s" for u in sums[::2]]
    code += [*_address("b", "b", 0, "%M", "0", QUAD), f"%bias = load {QUAD}, {QUAD}* %atb, align 4"]
    for i in range(rows):
        code += [_pick(f"dots{i}", sums[0], sums[0], range(i * COLUMNS, (i + 1) * COLUMNS))]
        code += [f"%y{i} = fadd {QUAD} %dots{i}, %bias", *_address(f"y{i}", "y", i, "%M", "0", QUAD)]
        code += [f"store {QUAD} %y{i}, {QUAD}* %aty{i}, align 4"]
    return "\n".join([*code, "ret void", "}"])


def _address(name: str, matrix: str, row: int, width: str, column: str, kind: str) -> list[str]:
    return [
        f"%row{name} = mul i64 {width}, {row}",
        f"%index{name} = add i64 %row{name}, {column}",
        f"%place{name} = getelementptr float, float* %{matrix}, i64 %index{name}",
        f"%at{name} = bitcast float* %place{name} to {kind}*",
    ]


def _pick(name: str, u: str, v: str, lanes: range) -> str:
    order = ", ".join(f"i32 {n}" for n in lanes)
    return f"%{name} = shufflevector {V} %{u}, {V} %{v}, <{len(lanes)} x i32> <{order}>"


# A mailbox is the tasks not yet taken, those not yet done, whether helpers may wait, and then the job.
JOB = "x w b y N K M step".split()  # noqa: SIM905
SLOTS = "".join(
    f"%{name}.at = getelementptr i64, i64* %box, i64 {n}\n"
    for n, name in enumerate(["open", "due", "stay", *JOB])
)
READ = "".join(f"%{name} = load i64, i64* %{name}.at\n" for name in JOB)
READ += "".join(f"%{name}.0 = inttoptr i64 %{name} to float*\n" for name in JOB[:4])
TILE = "(float* %x.i, float* %w.j, float* %b.j, float* %y.ij, i64 %K, i64 %M)"
SOURCE = f"""
declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)
{_tile(1)}
{_tile(ROWS)}

; Task t is `step` columns of y. The last tile steps back to fit.
define internal void @task(i64* %box, i64 %t) {{
start:
  {SLOTS}{READ}
  %first = mul i64 %t, %step
  %stop = add i64 %first, %step
  %last = sub i64 %M, {COLUMNS}
  br label %column
column:
  %wanted = phi i64 [%first, %start], [%after, %onward]
  %fits = icmp slt i64 %wanted, %last
  %j = select i1 %fits, i64 %wanted, i64 %last
  %jK = mul i64 %j, %K
  %w.j = getelementptr float, float* %w.0, i64 %jK
  %b.j = getelementptr float, float* %b.0, i64 %j
  br label %row
row:
  %i = phi i64 [0, %column], [%below, %tiled]
  %iK = mul i64 %i, %K
  %iM = mul i64 %i, %M
  %ij = add i64 %iM, %j
  %x.i = getelementptr float, float* %x.0, i64 %iK
  %y.ij = getelementptr float, float* %y.0, i64 %ij
  %left = sub i64 %N, %i
  %whole = icmp sge i64 %left, {ROWS}
  br i1 %whole, label %several, label %single
several:
  call void @tile{ROWS}{TILE}
  br label %tiled
single:
  call void @tile1{TILE}
  br label %tiled
tiled:
  %height = phi i64 [{ROWS}, %several], [1, %single]
  %below = add i64 %i, %height
  %rows = icmp slt i64 %below, %N
  br i1 %rows, label %row, label %onward
onward:
  %after = add i64 %wanted, {COLUMNS}
  %mine = icmp slt i64 %after, %stop
  %columns = and i1 %mine, %fits
  br i1 %columns, label %column, label %end
end:
  ret void
}}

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
  call void @task(i64* %box, i64 %t)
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
define void @post(i64* %box, i64 %tasks, {", ".join(f"i64 %{name}" for name in JOB)}) {{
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

_machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
    llvm.get_host_cpu_name(), _FEATURES
)
_engine = llvm.create_mcjit_compiler(llvm.parse_assembly(SOURCE), _machine)
_engine.finalize_object()
_watch, _post = (
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * count)(_engine.get_function_address(name))
    for name, count in (("watch", 2), ("post", 2 + len(JOB)))
)
_engine.detach()  # never freed: at exit a helper may still be watching


def _multiply(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    y, threads = np.empty((len(x), len(weight)), np.float32), min(pool.size(), weight.size // 30_000 + 1)
    step = -(-len(weight) // (4 * threads * COLUMNS)) * COLUMNS
    job = -(-len(weight) // step), *(a.ctypes.data for a in (x, weight, bias, y)), *x.shape, len(weight), step
    pool.post(lambda box: _post(box, *job), threads - 1, lambda box: _watch(box, PATIENCE))
    return y


def thin(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    """The op `linear`, with no backward pass: linear.py adds one."""
    rows, bias = x.size // max(x.shape[-1], 1), np.zeros(len(weight), np.float32) if bias is None else bias
    plain = all(a.dtype == np.float32 and a.flags.c_contiguous for a in (x, weight, bias))
    if not (plain and 0 < rows <= MOST_ROWS and x.shape[-1] % LANES == 0 and len(weight) >= COLUMNS):
        return None
    return _multiply(x.reshape(rows, -1), weight, bias).reshape(*x.shape[:-1], -1), None
