"""Machine code straight from LLVM, which is ready in a moment, where Numba takes a second to load.

A function that computes with `Value`s is run once, and what it does is written down as LLVM's text.
Every float is a vector of LANES. Indexing an array reads or writes the vector that starts there.
"""

import contextlib
import ctypes
import mmap
import operator
import re
import struct
import threading
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tinyct_kernels.cpu.llvm import processor

LANES = 16 if processor.has("avx512f") else 8
LINE = 16  # floats in a line of the cache
VECTOR, BITS = f"<{LANES} x float>", f"<{LANES} x i32>"
_lines: list[str] = []  # of the function that is being written
_declared: set[str] = set()  # the intrinsics that it calls
_writing = threading.Lock()
_layout_of = operator.attrgetter("dtype.char", "dtype.isnative", "flags.c_contiguous")
_SERVED = {("f", True, True)}


class Value:
    """An integer, a vector or a pointer, in the function that is being written."""

    def __init__(self, kind: str, name: str) -> None:
        self.kind, self.name = kind, name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def _with(self, op: str, other: Any) -> "Value":
        op = f"f{op} contract" if "float" in self.kind else op
        if isinstance(other, int) and self.kind != "i64":
            other = constant(self.kind, other)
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

    def __floordiv__(self, other: Any) -> "Value":
        return self._with("sdiv", other)

    def __and__(self, other: Any) -> "Value":
        return self._with("and", other)

    def __or__(self, other: Any) -> "Value":
        return self._with("or", other)

    def __xor__(self, other: Any) -> "Value":
        return self._with("xor", other)

    def __lshift__(self, other: Any) -> "Value":
        return self._with("shl", other)

    def __rshift__(self, other: Any) -> "Value":
        return self._with("ashr", other)

    def integer(self, index: Any) -> "Value":
        """An element of an array of int64."""
        return emit("i64", f"load i64, {cast(self + lift(index) * 2, 'i64*')}")

    def one(self, index: Any) -> "Value":
        """An element, in every lane."""
        return spread(self.read(index, 1))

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


def call(kind: str, intrinsic: str, *arguments: Value) -> Value:
    _declared.add(f"declare {kind} @{intrinsic}({', '.join(x.kind for x in arguments)})")
    return emit(kind, f"call {kind} @{intrinsic}({', '.join(map(str, arguments))})")


def lanes_of(kind: str) -> tuple[int, str]:
    """How many lanes a kind of vector has, and of what."""
    count, _, element = kind.strip("<>").split()
    return int(count), element


def constant(kind: str, *values: Any) -> Value:
    """A vector, in which the values repeat."""
    count, element = lanes_of(kind)
    if element == "float":
        values = tuple("0x" + struct.pack(">d", np.float32(x)).hex() for x in values)
    return Value(kind, f"<{', '.join(f'{element} {values[n % len(values)]}' for n in range(count))}>")


def lift(x: Any) -> Value:
    if isinstance(x, float):
        return constant(VECTOR, x)
    return x if isinstance(x, Value) else Value("i64", str(x))


def cast(x: Value, kind: str, how: str = "bitcast") -> Value:
    return emit(kind, f"{how} {x} to {kind}")


def pick(u: Value, v: Value, lanes: Iterable[int]) -> Value:
    """Lanes of u and v, numbered end to end."""
    order = [f"i32 {n}" for n in lanes]
    kind = f"<{len(order)} x {lanes_of(u.kind)[1]}>"
    return emit(kind, f"shufflevector {u}, {v}, <{len(order)} x i32> <{', '.join(order)}>")


def spread(x: Value) -> Value:
    """The first lane, in every lane."""
    return pick(x, x, [0] * LANES)


def choose(a: Value, relation: str, b: Any) -> Value:
    """b if it is "lt" or "gt" a, and otherwise a: the least or the greatest. A NaN in a stays."""
    b, test = lift(b), "fcmp o" if a.kind == VECTOR else "icmp s"
    truth = emit("i1" if a.kind == "i64" else f"<{LANES} x i1>", f"{test}{relation} {b}, {a.name}")
    return emit(a.kind, f"select {truth}, {b}, {a}")


def partners(x: Value, distance: int) -> Value:
    """Each lane changes places with the one that lies a power of two away."""
    return pick(x, x, [n ^ distance for n in range(LANES)])


def total(x: Value, combine: Callable[[Value, Value], Value] = Value.__add__) -> Value:
    """The sum of the lanes, in every lane."""
    for bit in range(LANES.bit_length() - 1):
        x = combine(x, partners(x, 1 << bit))
    return x


def transpose(square: list[Value]) -> list[Value]:
    """LANES vectors. Each round swaps the two off-diagonal quarters of squares of one size."""
    for distance in (1 << bit for bit in range(LANES.bit_length() - 1)):
        upper = [n + LANES - distance if n & distance else n for n in range(LANES)]
        lower = [n + distance for n in upper]
        square = [
            pick(square[i & ~distance], square[i | distance], lower if i & distance else upper)
            for i in range(LANES)
        ]
    return square


def sqrt(x: Value) -> Value:
    return call(VECTOR, f"llvm.sqrt.v{LANES}f32", x)


def polynomial(x: Value, terms: Iterable[Any]) -> Value:
    """The constant term comes first."""
    first, *rest = terms
    return polynomial(x, rest) * x + first if rest else lift(first)


def exp(x: Value) -> Value:
    """Of x held between -60 and 60. The method is jit.exp's."""
    x, magic = choose(choose(x, "lt", 60.0), "gt", -60.0), 2.0**23 + 127
    n = x * 1.4426950408889634 + magic
    power = cast(n, BITS) << 23
    series = 1.0, 1.0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720
    return polynomial(x - (n - magic) * 0.6931471805599453, series) * cast(power, VECTOR)


def prefetch(place: Value) -> None:
    _declared.add("declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)")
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


def room(count: Value) -> Value:
    """So many floats on the stack, starting on a cache line."""
    return emit("float*", f"alloca float, {count}, align 64")


def write(heading: str, body: Callable[[], Any]) -> str:
    """A function's text. `heading` is its name and its parameters."""
    with _writing:
        _lines[:] = [f"define void {heading} {{"]
        _declared.clear()
        body()
        return "\n".join([*_lines, "ret void", "}", *sorted(_declared)])


def build(source: str, *names: str) -> list[int]:
    """Compile, and give the addresses of the functions that are named."""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(processor.NAME, processor.FEATURES)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    engine.finalize_object()
    addresses = [*map(engine.get_function_address, names)]
    engine.detach()  # never freed: at exit a thread may still be running it
    _release_compiler()
    return addresses


def _release_compiler() -> None:
    """LLVM's own code is larger than a small model. Linux maps its pages again if it is needed again."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for span in re.findall(rb"(\w+)-(\w+) r-xp .*/libllvmlite\.so\n", maps.read()):
            start, end = (int(address, 16) for address in span)
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED
            )


def serves(width: int, *arrays: np.ndarray) -> bool:
    """Whether rows of this width are whole vectors, and each array is C-contiguous float32."""
    return width % LANES == 0 and {*map(_layout_of, arrays)} <= _SERVED
