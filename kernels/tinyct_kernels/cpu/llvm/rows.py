"""GELU and layer norm, forward only. A task is a run of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm.native import LANES, Value, loop
from tinyct_kernels.cpu.llvm.programs import Array, Count, Kernel, Place, Program, Scalar

# GELU is z sigmoid(z P(z²)). For the exact form, P is a minimax fit within 1e-7: backend.ERF, rescaled.
FIT = (
    1.59576988,
    0.0726661688,
    -6.51894556e-05,
    -0.000110612649,
    7.92954951e-06,
    -2.64532838e-07,
    3.51256332e-09,
)
GATES = {  # -P
    "none": -np.array(FIT, np.float32),
    "tanh": -np.array([1.59576912, 0.0713548163, *[0] * (len(FIT) - 2)], np.float32),
}


def each_row(N: Value, step: Value, task: Value, body: Callable[[Value], Any]) -> None:
    loop(task * step, n.choose(task * step + step, "lt", N), 1, body)


@Kernel
def _gelu(x: Array, gate: Array, N: Count, C: Count, step: Count, task: Count) -> None:
    terms = [gate.one(k) for k in range(len(FIT))]

    def some(row: Value, c: Value) -> None:
        z = x[row + c]
        x[row + c] = z / (n.exp(z * n.polynomial(z * z, terms)) + 1.0)

    def one(i: Value) -> None:
        loop(0, C, LANES, lambda c: some(i * C, c))

    each_row(N, step, task, one)


def gelu(p: Program, x: Place, gate: Place) -> None:
    """In place. `gate` is one of GATES."""
    N, C = x.shape
    tasks, step = p.share(N)
    p.add(_gelu, tasks, x, gate, N, C, step)


@Kernel
def _layer_norm(
    x: Array, residual: Array, weight: Array, bias: Array, y: Array,
    N: Count, C: Count, step: Count, width: Scalar, eps: Scalar, task: Count,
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

        mean = mean_of(lambda u: u)
        shrink = n.lift(1.0) / n.sqrt(mean_of(lambda u: (u - mean) * (u - mean)) + eps)
        loop(0, C, LANES, store)

    each_row(N, step, task, one)


def layer_norm(
    p: Program, x: Place, residual: Place, weight: Place, bias: Place, y: Place, eps: float
) -> None:
    N, C = x.shape
    tasks, step = p.share(N)
    p.add(_layer_norm, tasks, x, residual, weight, bias, y, N, C, step, C, eps)
