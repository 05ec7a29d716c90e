"""The kernels of jobs with no gradient, where there is nothing but NumPy.

A reference op makes a new array for every step, and the system clears each page of it. These kernels work in
place instead, on as many rows at a time as stay in the cache.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct_kernels.buffers import empty

CACHED = 1 << 15  # values of each array at a time
SCORES = 1 << 17  # of attention at a time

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
GATES = {"none": FIT, "tanh": (1.59576912, 0.0713548163), "silu": (1.0,)}  # P, from its constant term up


def _serves(x: np.ndarray, *others: np.ndarray | None) -> bool:
    return x.ndim == 2 and x.size > 0 and all(a is None or a.dtype == np.float32 for a in (x, *others))


def _runs(x: np.ndarray) -> Iterator[slice]:
    step = max(CACHED // x.shape[1], 1)
    return (slice(start, start + step) for start in range(0, len(x), step))


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> Any:
    if not _serves(x, weight, bias):
        return None
    y = np.matmul(x, weight.T, out=empty((len(x), len(weight))))
    if bias is not None:
        y += bias
    return y, None


def gelu(x: np.ndarray, bias: np.ndarray | None = None, *, approximate: str = "none") -> Any:
    if not _serves(x, bias):
        return None
    y, terms = empty(x.shape), -np.array(GATES[approximate], np.float32)
    spare = np.empty((2, *x[next(_runs(x))].shape), np.float32)
    with np.errstate(over="ignore"):  # far below zero exp is infinite, and the result is 0
        for rows in _runs(x):
            z = np.add(x[rows], 0 if bias is None else bias, out=y[rows])
            square, series = spare[:, : len(z)]
            np.square(z, out=square)
            so_far = terms[-1]
            for term in terms[-2::-1]:  # Horner's rule
                so_far = np.multiply(square, so_far, out=series)
                so_far += term
            np.exp(np.multiply(z, so_far, out=series), out=series)
            series += 1
            z /= series
    return y, None


def silu(x: np.ndarray, bias: np.ndarray | None = None) -> Any:
    return gelu(x, bias, approximate="silu")


def layer_norm(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, residual: np.ndarray | None = None,
    *, eps: float = 1e-12, noise: Any = None,
) -> Any:  # fmt: skip
    if noise or not _serves(x, weight, bias, residual):
        return None
    y, width = empty(x.shape), x.shape[1]
    for rows in _runs(x):
        z = np.add(x[rows], 0 if residual is None else residual[rows], out=y[rows])
        z -= np.einsum("tc->t", z)[:, None] / width
        z *= (np.einsum("tc,tc->t", z, z)[:, None] / width + eps) ** -0.5
        z *= weight
        if bias is not None:
            z += bias
    return y, None


def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, table: Any = None, bias: Any = None,
    *, heads: int, offsets: np.ndarray, scale: float | None = None, **more: Any,
) -> Any:  # fmt: skip
    """Only with no mask. Neighbouring sequences of one length are multiplied together."""
    lengths = np.diff(offsets)
    is_plain = all(x is None for x in (table, bias, *more.values())) and q.shape == v.shape
    if not (is_plain and _serves(q, k, v)) or lengths.max() > 512:
        return None
    y, D = empty(q.shape), q.shape[1] // heads
    scaled = np.multiply(q, D**-0.5 if scale is None else scale, out=empty(q.shape))
    changes = offsets[[0, *np.flatnonzero(np.diff(lengths)) + 1, -1]]
    for start, stop in zip(changes.tolist(), changes[1:].tolist()):
        if start < stop:
            L = int(offsets[offsets > start][0]) - start
            by_head = [x[start:stop].reshape(-1, L, heads, D).swapaxes(1, 2) for x in (scaled, k, v, y)]
            some_heads = min(max(SCORES // L**2, 1), heads)
            some_sequences = max(SCORES // (L**2 * heads), 1)
            for n in range(0, len(by_head[0]), some_sequences):
                for h in range(0, heads, some_heads):
                    _attend(*(x[n : n + some_sequences, h : h + some_heads] for x in by_head))
    return y, None


def _attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, y: np.ndarray) -> None:
    """Each is (N, H, L, D). The scores' first axis is the key, since NumPy reduces that axis fastest."""
    N, H, L, _ = q.shape
    p = empty((L, N, H, L))
    np.matmul(k, q.swapaxes(2, 3), out=p.transpose(1, 2, 0, 3))
    p -= p.max(axis=0)
    np.exp(p, out=p)
    np.matmul(p.transpose(1, 2, 3, 0), v, out=y)
    y *= 1 / p.sum(axis=0)[..., None]


KERNELS = {op.__name__: op for op in (linear, gelu, silu, layer_norm, attention)}
