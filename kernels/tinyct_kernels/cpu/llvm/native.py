"""Machine code straight from LLVM, which is ready in a moment, where Numba takes a second to load.

A function that computes with `Value`s is run once, and what it does is written down as LLVM's text.
Every float is a vector of LANES. Indexing an array reads or writes the vector that starts there.
"""

import ctypes
import inspect
import struct
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8
VECTOR, BITS = f"<{LANES} x float>", f"<{LANES} x i32>"
_lines: list[str] = []  # of the function that is being written


class Value:
    """An integer, a vector or a pointer, in the function that is being written."""

    def __init__(self, kind: str, name: str) -> None:
        self.kind, self.name = kind, name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def _with(self, op: str, other: Any) -> "Value":
        op = f"f{op} contract" if "float" in self.kind else op
        return emit(self.kind, f"{op} {self}, {lift(other).name}")

    def __add__(self, other: Any) -> "Value":
        if self.kind == "float*":
            return emit(self.kind, f"getelementptr float, {self}, {lift(other)}")
        return self._with("add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._with("sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._with("mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._with("div", other)

    def __mod__(self, other: Any) -> "Value":
        return self._with("srem", other)

    def read(self, index: Any, count: int) -> "Value":
        kind = f"<{count} x float>"
        return emit(kind, f"load {kind}, {cast(self + index, kind + '*')}, align 4")

    def __getitem__(self, index: Any) -> "Value":
        return self.read(index, LANES)

    def __setitem__(self, index: Any, x: "Value") -> None:
        _lines.append(f"store {x}, {cast(self + index, x.kind + '*')}, align 4")


def emit(kind: str, instruction: str) -> Value:
    _lines.append(f"%v{len(_lines)} = {instruction}")
    return Value(kind, f"%v{len(_lines) - 1}")


def lift(x: Any) -> Value:
    if isinstance(x, float):
        lane = "float 0x" + struct.pack(">d", np.float32(x)).hex()
        return Value(VECTOR, f"<{', '.join([lane] * LANES)}>")
    return x if isinstance(x, Value) else Value("i64", str(x))


def cast(x: Value, kind: str, how: str = "bitcast") -> Value:
    return emit(kind, f"{how} {x} to {kind}")


def pick(u: Value, v: Value, lanes: Iterable[int]) -> Value:
    """Lanes of u and v, numbered end to end."""
    order = [f"i32 {n}" for n in lanes]
    count = len(order)
    return emit(f"<{count} x float>", f"shufflevector {u}, {v}, <{count} x i32> <{', '.join(order)}>")


def spread(x: Value) -> Value:
    """The first lane, in every lane."""
    return pick(x, x, [0] * LANES)


def choose(a: Value, relation: str, b: Any) -> Value:
    """b if it is "lt" or "gt" a, and otherwise a: the least or the greatest. A NaN in a stays."""
    b, (test, bits) = lift(b), ("icmp s", "i1") if a.kind == "i64" else ("fcmp o", f"<{LANES} x i1>")
    return emit(a.kind, f"select {emit(bits, f'{test}{relation} {b}, {a.name}')}, {b}, {a}")


def total(x: Value) -> Value:
    """The sum of the lanes, in every lane."""
    for bit in range(LANES.bit_length() - 1):
        x = x + pick(x, x, [n ^ 1 << bit for n in range(LANES)])
    return x


def sqrt(x: Value) -> Value:
    return emit(VECTOR, f"call {VECTOR} @llvm.sqrt.v{LANES}f32({x})")


def polynomial(x: Value, terms: Iterable[Any]) -> Value:
    """The constant term comes first."""
    first, *rest = terms
    return polynomial(x, rest) * x + first if rest else lift(first)


def exp(x: Value) -> Value:
    """Of x held between -60 and 60. The method is jit.exp's."""
    x, magic = choose(choose(x, "lt", 60.0), "gt", -60.0), 2.0**23 + 127
    n = x * 1.4426950408889634 + magic
    power = emit(BITS, f"shl {cast(n, BITS)}, <{', '.join(['i32 23'] * LANES)}>")
    series = 1.0, 1.0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720
    return polynomial(x - (n - magic) * 0.6931471805599453, series) * cast(power, VECTOR)


def prefetch(place: Value) -> None:
    _lines.append(f"call void @llvm.prefetch.p0i8({cast(place, 'i8*')}, i32 0, i32 3, i32 1)")


def loop(start: Any, stop: Any, step: Any, body: Callable[..., Any], *state: Any) -> list[Value]:
    """for n in range(start, stop, step): state = body(n, *state)"""
    at, firsts = len(_lines), [*map(lift, (start, *state))]
    _lines.extend([f"br label %enter{at}", f"enter{at}:", f"br label %test{at}", f"test{at}:"])
    n, *current = [emit(x.kind, f"phi {x.kind} [{x.name}, %enter{at}]") for x in firsts]
    more = emit("i1", f"icmp slt {n}, {lift(stop).name}")
    _lines.extend([f"br {more}, label %body{at}, label %done{at}", f"body{at}:"])
    nexts = [n + step, *(body(n, *current) or ())]
    _lines.extend([f"br label %again{at}", f"again{at}:", f"br label %test{at}", f"done{at}:"])
    for line, x in enumerate(nexts, at + 4):
        _lines[line] += f", [{x.name}, %again{at}]"
    return current


def _argument(name: str, annotation: Any) -> Value:
    """An array is passed by its `id`, to save time. Its data pointer follows the object's header."""
    if annotation is Scalar:
        return spread(cast(Value("float", f"%{name}"), "<1 x float>"))
    if annotation is Count:
        return Value("i64", f"%{name}")
    field = cast(Value("i64", f"%{name}") + object.__basicsize__, "float**", "inttoptr")
    return emit("float*", f"load float*, {field}")


# The annotations of a function's parameters.
class Floats(Value):
    """A C-contiguous float32 array."""


class Count(Value):
    pass


class Scalar(Value):
    pass


def write(function: Callable[..., Any]) -> str:
    parameters = {name: p.annotation for name, p in inspect.signature(function).parameters.items()}
    heading = ", ".join(
        f"{'float' if kind is Scalar else 'i64'} %{name}" for name, kind in parameters.items()
    )
    _lines[:] = [f"define void @{function.__name__}({heading}) {{"]
    function(*(_argument(*parameter) for parameter in parameters.items()))
    return "\n".join([*_lines, "ret void", "}"])


def build(source: str, **wanted: list[Any]) -> list[Callable[..., None]]:
    """Compile, and give the functions that are named, each with its arguments' ctypes."""
    source += f"""
    declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)
    declare {VECTOR} @llvm.sqrt.v{LANES}f32({VECTOR})"""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(llvm.get_host_cpu_name(), _FEATURES)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    engine.finalize_object()
    addresses = [*map(engine.get_function_address, wanted)]
    engine.detach()  # never freed: at exit a thread may still be running it
    return [ctypes.CFUNCTYPE(None, *kinds)(address) for kinds, address in zip(wanted.values(), addresses)]


def native(function: Callable[..., Any]) -> Callable[..., None]:
    kinds = {Floats: ctypes.py_object, Count: ctypes.c_int64, Scalar: ctypes.c_float}
    arguments = [kinds[p.annotation] for p in inspect.signature(function).parameters.values()]
    return build(write(function), **{function.__name__: arguments})[0]


def serves(width: int, *arrays: np.ndarray) -> bool:
    """Whether rows of this width are whole vectors, and each array is `Floats`."""
    return width % LANES == 0 and all(x.dtype == np.float32 and x.flags.c_contiguous for x in arrays)
