"""Bias + GELU or SiLU. Reads x (T, C) and bias (C,), and saves nothing but them."""

from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu import jit
from tinyct_kernels.cpu.jit import F, Int, Matrix, OutMatrix, OutVector, Vector, exp, rows_of, serves

EXACT, TANH, SILU = range(3)


@jit.inlined
def _gate(z: Any, form: Any) -> Any:
    """P(normal < z), or what stands for it, and its slope. Each form needs a single exp."""
    if form == SILU:
        e = exp(-abs(z))
        tail = e / (F(1) + e)
        slope = tail * (F(1) - tail)
    elif form == TANH:  # (1 + tanh(u)) / 2 is the sigmoid of 2u
        e = exp(-abs(F(1.5957691216) * z * (F(1) + F(0.044715) * z * z)))
        tail = e / (F(1) + e)
        slope = tail * (F(1) - tail) * F(1.5957691216) * (F(1) + F(3 * 0.044715) * z * z)
    else:  # Abramowitz and Stegun 7.1.26
        e = exp(F(-0.5) * z * z)
        t = F(1) / (F(1) + F(0.3275911 * 0.5**0.5) * abs(z))
        series = F(1.421413741) + t * (F(-1.453152027) + t * F(1.061405429))
        tail = F(0.5) * e * t * (F(0.254829592) + t * (F(-0.284496736) + t * series))
        slope = F(0.3989422804) * e
    return F(1) - tail if z > 0 else tail, slope


@jit.kernel
def _forward(x: Matrix, bias: Vector, form: Int, y: OutMatrix) -> None:
    jit.wide()
    for t in range(len(x)):
        for c in range(len(bias)):
            z = x[t, c] + bias[c]
            y[t, c] = z * _gate(z, form)[0]


@jit.kernel
def _backward(x: Matrix, bias: Vector, form: Int, dy: Matrix, dx: OutMatrix, dbias: OutVector) -> None:
    jit.wide()
    for t in range(len(x)):
        for c in range(len(bias)):
            z = x[t, c] + bias[c]
            gate, slope = _gate(z, form)
            dx[t, c] = dy[t, c] * (gate + z * slope)
        for c in range(len(bias)):
            dbias[c] += dx[t, c]


def gelu(x: np.ndarray, bias: np.ndarray | None = None, *, approximate: str = "none") -> Any:
    return _activate(x, bias, TANH if approximate == "tanh" else EXACT)


def silu(x: np.ndarray, bias: np.ndarray | None = None) -> Any:
    return _activate(x, bias, SILU)


def _activate(x: np.ndarray, bias: np.ndarray | None, form: int) -> Any:
    if not serves(x, bias) or not x.ndim:
        return None
    rows = rows_of(x)
    shift = np.zeros(x.shape[-1], F) if bias is None else np.ascontiguousarray(bias)
    y, parts = empty(rows.shape), pool.parts(len(rows), x.size)
    jit.each(lambda part: _forward(rows[part], shift, form, y[part]), parts)

    def backward(dy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dy, dx, dbias = rows_of(dy), empty(rows.shape), np.zeros((len(parts), len(shift)), F)
        jit.each(
            lambda n: _backward(rows[parts[n]], shift, form, dy[parts[n]], dx[parts[n]], dbias[n]),
            range(len(parts)),
        )
        return dx.reshape(x.shape), dbias.sum(axis=0)

    return y.reshape(x.shape), backward
