"""Ops the size of a layer. A batch is (T, C): T tokens, of all its sequences end to end, C wide."""

import math

import numpy as np

from tinyct.autograd import checks
from tinyct.autograd.noise import Noise
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module, erf


@has_kernel(checks.linear)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, /) -> Tensor:
    """x (..., In) times the transpose of weight (Out, In), plus bias (Out,)."""
    y = x.data @ weight.data.T

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        rows = dy.reshape(-1, dy.shape[-1])  # (T, Out)
        return dy @ weight.data, rows.T @ x.data.reshape(-1, x.shape[-1]), rows.sum(axis=0)

    return record(y if bias is None else y + bias.data, (x, weight, bias), backward)


@has_kernel(checks.gelu)
def gelu(x: Tensor, bias: Tensor | None = None, /, *, approximate: str = "none") -> Tensor:
    """z * P(normal < z) for z = x + bias. With approximate="tanh", a tanh stands for the probability."""
    xp = array_module(x.data)
    z = x.data if bias is None else x.data + bias.data
    k, cubic = math.sqrt(2 / math.pi), 0.044715
    curve = erf(z * math.sqrt(0.5)) if approximate == "none" else xp.tanh(k * z * (1 + cubic * z * z))

    def backward(dy: Array) -> tuple[Array, Array]:
        if approximate == "none":
            slope = k * xp.exp(-0.5 * z * z)
        else:
            slope = k * (1 + 3 * cubic * z * z) * (1 - curve * curve)
        dz = dy * 0.5 * (1 + curve + z * slope)
        return dz, dz.reshape(-1, dz.shape[-1]).sum(axis=0)

    return record(0.5 * z * (1 + curve), (x, bias), backward)


@has_kernel(checks.dropout)
def dropout(x: Tensor, /, *, noise: Noise | None) -> Tensor:
    """Zero a share of x (T, C). The backward pass draws the same mask again instead of storing it."""

    def drop(a: Array) -> Array:
        return a * noise.mask(array_module(a), a.dtype, a.shape[1]) if noise else a

    return record(drop(x.data), (x,), lambda dy: (drop(dy),))


@has_kernel(checks.layer_norm)
def layer_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    residual: Tensor | None = None,
    /,
    *,
    eps: float = 1e-12,
    noise: Noise | None = None,
) -> Tensor:
    """Give each row of residual + dropout(x) mean 0 and variance 1, then scale and shift it."""
    xp = array_module(x.data)
    x = dropout(x, noise=noise) if noise else x
    x = x if residual is None else x + residual
    centred = x.data - x.data.mean(axis=-1, keepdims=True)
    spread = xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + eps)  # (T, 1)
    z = centred / spread

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        # Shifting a row, or stretching it along z, changes nothing: those two parts of dz are removed.
        dz, rows = dy * weight.data, tuple(range(dy.ndim - 1))
        dx = (dz - dz.mean(axis=-1, keepdims=True) - z * (dz * z).mean(axis=-1, keepdims=True)) / spread
        return dx, (dy * z).sum(axis=rows), dy.sum(axis=rows)

    return record(z * weight.data + bias.data, (x, weight, bias), backward)


@has_kernel(checks.rms_norm)
def rms_norm(x: Tensor, weight: Tensor, /, *, eps: float = 1e-6) -> Tensor:
    """Give each row of x (T, C) a mean square of 1, then scale it."""
    spread = array_module(x.data).sqrt((x.data * x.data).mean(axis=-1, keepdims=True) + eps)  # (T, 1)
    z = x.data / spread

    def backward(dy: Array) -> tuple[Array, Array]:
        dz = dy * weight.data
        return (dz - z * (dz * z).mean(axis=-1, keepdims=True)) / spread, (dy * z).sum(axis=0)

    return record(z * weight.data, (x, weight), backward)


@has_kernel(checks.embedding)
def embedding(table: Tensor, /, *, ids: np.ndarray) -> Tensor:
    """Rows of table (V, C). A row that is used twice gets both gradients."""
    xp = array_module(table.data)
    ids = xp.asarray(ids)

    def backward(dy: Array) -> tuple[Array]:
        dtable = xp.zeros(table.shape, dy.dtype)
        xp.add.at(dtable, ids, dy)
        return (dtable,)

    return record(table.data[ids], (table,), backward)


def sum_by(x: Tensor, *, ids: np.ndarray, count: int) -> Tensor:
    """(count, C): the rows of x (T, C) added up by their ids. It is `embedding` run backwards."""
    xp = array_module(x.data)
    ids, y = xp.asarray(ids), xp.zeros((count, x.shape[1]))  # float64, as a GPU adds them in any order
    xp.add.at(y, ids, x.data.astype(y.dtype))
    return record(y.astype(x.dtype), (x,), lambda dy: (dy[ids],))


@has_kernel(checks.pool)
def pool(x: Tensor, /, *, offsets: np.ndarray, weights: np.ndarray) -> Tensor:
    """(N, C): for each sequence, the sum of its rows of x (T, C) times their weights (T,)."""
    xp = array_module(x.data)
    rows, real = rows_by_sequence(offsets)  # (N, L)
    y = xp.asarray(weights[rows] * real, dtype=x.dtype)[:, None] @ x.data[xp.asarray(rows)]  # (N, 1, C)

    def backward(dy: Array) -> tuple[Array]:
        return (dy[xp.asarray(real.nonzero()[0])] * xp.asarray(weights[:, None], dtype=x.dtype),)

    return record(y[:, 0], (x,), backward)


def normalize(x: Tensor, *, eps: float = 1e-12) -> Tensor:
    """Scale each row of x (N, D), float32 or wider, to unit length; a zero row stays zero."""
    xp = array_module(x.data)
    length = xp.maximum(xp.sqrt((x.data * x.data).sum(axis=-1, keepdims=True)), eps)  # (N, 1)
    y = x.data / length

    def backward(dy: Array) -> tuple[Array]:
        # Moving along y changes only the length, so that part of dy is removed. A zero row has no direction.
        return ((dy - y * (dy * y).sum(axis=-1, keepdims=True)) * ((length > eps) / length),)

    return record(y, (x,), backward)


@has_kernel(checks.cross_entropy)
def cross_entropy(logits: Tensor, /, *, targets: np.ndarray) -> Tensor:
    """The mean of -log softmax(logits (N, V))[target], and 0 for no rows."""
    xp, count = array_module(logits.data), max(len(targets), 1)
    chosen = xp.arange(len(targets)), xp.asarray(targets)
    shifted = logits.data - logits.data.max(axis=1, keepdims=True)
    log_p = shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))  # (N, V)

    def backward(dy: Array) -> tuple[Array]:
        dlogits = xp.exp(log_p)
        dlogits[chosen] -= 1
        return (dlogits * (dy / count),)

    return record((log_p[chosen] / -count).sum(), (logits,), backward)


def rows_by_sequence(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, L) row numbers, a short sequence repeating its last; and (N, L), true where it is no repeat."""
    rows = offsets[:-1, None] + np.arange(np.diff(offsets).max(initial=0))
    return np.minimum(rows, offsets[1:, None] - 1), rows < offsets[1:, None]
