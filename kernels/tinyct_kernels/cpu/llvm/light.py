"""The forward kernels of a light job, such as one sentence. They need no Numba, and save no gradient.

With so few rows, a reference op's time goes in its many calls to NumPy. Each of these is a single call.
"""

import itertools
from typing import Any

import numpy as np

from tinyct_kernels.cpu.llvm import native as n
from tinyct_kernels.cpu.llvm.native import LANES, Count, Floats, Scalar, Value, loop, native, serves
from tinyct_kernels.cpu.llvm.thin import thin

MOST_KEYS = 48  # with more, the reference op's matrix products are faster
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
GATES = {
    "none": np.array(FIT, np.float32),
    "tanh": np.array([1.59576912, 0.0713548163, *[0] * (len(FIT) - 2)], np.float32),
}


@native
def _gelu(x: Floats, bias: Floats, gate: Floats, y: Floats, size: Count, C: Count) -> None:
    terms = [n.spread(gate.read(k, 1)) for k in range(len(FIT))]

    def some(row: Value, c: Value) -> None:
        z = x[row + c] + bias[c]
        y[row + c] = z / (n.exp(z * n.polynomial(z * z, terms) * -1.0) + 1.0)

    loop(0, size, C, lambda row: loop(0, C, LANES, lambda c: some(row, c)))


def gelu(x: np.ndarray, bias: np.ndarray | None = None, *, approximate: str = "none") -> Any:
    if bias is None or not serves(len(bias), x, bias):
        return None
    _gelu(x, bias, GATES[approximate], y := np.empty_like(x), x.size, len(bias))
    return y, None


@native
def _layer_norm(
    x: Floats, residual: Floats, weight: Floats, bias: Floats, y: Floats,
    size: Count, C: Count, width: Scalar, eps: Scalar,
) -> None:  # fmt: skip
    def one(row: Value) -> None:
        def z(c: Value) -> Value:
            return x[row + c] + residual[row + c]

        def mean_of(f: Any) -> Value:
            return n.total(*loop(0, C, LANES, lambda c, total: [total + f(z(c))], 0.0)) / width

        def store(c: Value) -> None:
            y[row + c] = (z(c) - mean) * shrink * weight[c] + bias[c]

        mean = mean_of(lambda u: u)
        shrink = n.lift(1.0) / n.sqrt(mean_of(lambda u: (u - mean) * (u - mean)) + eps)
        loop(0, C, LANES, store)

    loop(0, size, C, one)


def layer_norm(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, residual: np.ndarray | None = None,
    *, eps: float = 1e-12, noise: Any = None,
) -> Any:  # fmt: skip
    residual = np.zeros_like(x) if residual is None else residual
    if noise or not serves(len(bias), x, weight, bias, residual):
        return None
    _layer_norm(x, residual, weight, bias, y := np.empty_like(x), x.size, len(bias), len(bias), eps)
    return y, None


@native
def _attention(
    q: Floats, k: Floats, v: Floats, y: Floats, p: Floats,
    first: Count, L: Count, C: Count, D: Count, scale: Scalar,
) -> None:  # fmt: skip
    """One sequence, of L rows from the `first`. p is room for a query's scores and one vector more."""

    def one(i: Value, head: Value) -> None:
        query, key = (first + i) * C + head, first * C + head

        def score(j: Value, peak: Value) -> list[Value]:
            (dot,) = loop(0, D, LANES, lambda d, dot: [dot + q[query + d] * k[key + j * C + d]], 0.0)
            p[j] = s = n.total(dot) * scale
            return [n.choose(peak, "gt", s)]

        def weigh(j: Value, total: Value) -> list[Value]:
            p[j] = weights = n.exp(p[j] - peak)
            return [total + weights]

        def mix(d: Value) -> None:
            (out,) = loop(0, L, 1, lambda j, out: [out + n.spread(p.read(j, 1)) * v[key + j * C + d]], 0.0)
            y[query + d] = out / total

        (peak,) = loop(0, L, 1, score, -np.inf)
        p[L] = n.lift(-np.inf)
        total = n.total(*loop(0, L, LANES, weigh, 0.0))
        loop(0, D, LANES, mix)

    loop(0, C, D, lambda head: loop(0, L, 1, lambda i: one(i, head)))


def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, *added: Any,
    heads: int, offsets: np.ndarray, scale: float | None = None, **more: Any,
) -> Any:  # fmt: skip
    """Only where every token sees all of its own sequence, with nothing added to the scores."""
    C, spans = q.shape[1], [(a, b - a) for a, b in itertools.pairwise(offsets.tolist())]
    plain = all(x is None for x in (*added, *more.values())) and all(L <= MOST_KEYS for _, L in spans)
    if not (plain and v.shape == q.shape and C and serves(D := C // heads, q, k, v)):
        return None
    y, p = np.empty_like(q), np.empty(MOST_KEYS + LANES, np.float32)
    for span in spans:
        _attention(q, k, v, y, p, *span, C, D, D**-0.5 if scale is None else scale)
    return y, None


light = {"linear": thin, "gelu": gelu, "layer_norm": layer_norm, "attention": attention}
