"""GELU or SiLU, and layer or RMS norm, forward only. A task is a run of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm.native import LANES, Value, loop
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program, Scalar
from tinyct_kernels.numpy_only import GATES

TERMS = len(GATES["none"])  # the most of any gate
NEGATED_GATES = {
    name: -np.pad(np.array(terms, np.float32), (0, TERMS - len(terms))) for name, terms in GATES.items()
}


def each_row(N: Value, step: Value, task: Value, body: Callable[[Value], Any]) -> None:
    loop(task * step, n.choose(task * step + step, "lt", N), 1, body)


@Kernel
def _gelu(x: Array, gate: Array, N: Count, C: Count, step: Count, task: Count) -> None:
    terms = [gate.one(k) for k in range(TERMS)]

    def some(row: Value, c: Value) -> None:
        z = x[row + c]
        x[row + c] = z / (n.exp(z * n.polynomial(z * z, terms)) + 1.0)

    def one(i: Value) -> None:
        loop(0, C, LANES, lambda c: some(i * C, c))

    each_row(N, step, task, one)


def gelu(p: Program, x: Place, gate: Place) -> None:
    """In place. `gate` is one of NEGATED_GATES."""
    N, C = x.shape
    p.expect(N * C)
    tasks, step = p.share(N)
    p.add(_gelu, tasks, x, gate, N, C, step)


@Kernel
def _layer_norm(
    x: Array, residual: Array, weight: Array, bias: Array, y: Array,
    N: Count, C: Count, step: Count, width: Scalar, eps: Scalar, centred: Scalar, task: Count,
) -> None:  # fmt: skip
    def one(i: Value) -> None:
        row = i * C

        def z(c: Value) -> Value:
            return x[row + c] + residual[row + c]

        def mean_of(f: Any) -> Value:
            (sums,) = loop(0, C, LANES, lambda c, total: [total + f(z(c))], 0.0)
            return n.total(sums) / width

        def store(c: Value) -> None:
            y[row + c] = (z(c) - mean) * shrink * weight[c] + bias[c]

        mean = mean_of(lambda u: u) * centred
        shrink = n.lift(1.0) / n.sqrt(mean_of(lambda u: (u - mean) * (u - mean)) + eps)
        loop(0, C, LANES, store)

    each_row(N, step, task, one)


def layer_norm(
    p: Program,
    x: Place,
    residual: Place,
    weight: Place,
    bias: Place,
    y: Place,
    eps: float,
    centred: bool = True,
) -> None:
    N, C = x.shape
    p.expect(N * C)
    tasks, step = p.share(N)
    p.add(_layer_norm, tasks, x, residual, weight, bias, y, N, C, step, C, eps, centred)
