"""Ops the size of a layer. A batch is (T, C): T tokens, of all its sequences end to end, C wide."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tinyct.autograd import basic, checks
from tinyct.autograd.noise import Noise
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module, erf


@has_kernel(checks.linear)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, /) -> Tensor:
    """x (..., In) times the transpose of weight (Out, In), plus bias (Out,)."""
    y = x.data @ weight.data.T  # (..., Out)
    if bias is not None:
        y = y + bias.data

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        x_rows = x.data.reshape(-1, x.shape[-1])  # (T, In)
        dy_rows = dy.reshape(-1, dy.shape[-1])  # (T, Out)
        dx = dy @ weight.data  # (..., In)
        dweight = dy_rows.T @ x_rows  # (Out, In)
        dbias = dy_rows.sum(axis=0)  # (Out,)
        return dx, dweight, dbias

    return record(y, (x, weight, bias), backward)


@has_kernel(checks.gelu)
def gelu(x: Tensor, bias: Tensor | None = None, /, *, approximate: str = "none") -> Tensor:
    """z * P(normal < z) for z = x + bias. With approximate="tanh", a tanh stands for the probability."""
    xp = array_module(x.data)
    z = x.data if bias is None else x.data + bias.data
    k = math.sqrt(2 / math.pi)
    cubic = 0.044715  # fitted by Hendrycks and Gimpel (2016)
    curve = erf(z * math.sqrt(0.5)) if approximate == "none" else xp.tanh(k * z * (1 + cubic * z * z))
    y = 0.5 * z * (1 + curve)  # the probability is (1 + curve) / 2

    def backward(dy: Array) -> tuple[Array, Array]:
        if approximate == "none":
            slope = k * xp.exp(-0.5 * z * z)  # of the curve
        else:
            slope = k * (1 + 3 * cubic * z * z) * (1 - curve * curve)
        dz = dy * 0.5 * (1 + curve + z * slope)  # the product rule
        dbias = dz.reshape(-1, dz.shape[-1]).sum(axis=0)
        return dz, dbias

    return record(y, (x, bias), backward)


@has_kernel(checks.silu)
def silu(x: Tensor, bias: Tensor | None = None, /) -> Tensor:
    """z * sigmoid(z) for z = x + bias."""
    xp = array_module(x.data)
    z = x.data if bias is None else x.data + bias.data
    small = xp.exp(-xp.abs(z))  # so that exp never overflows
    sigmoid = xp.where(z >= 0, 1, small) / (1 + small)
    y = z * sigmoid

    def backward(dy: Array) -> tuple[Array, Array]:
        dz = dy * (sigmoid + y * (1 - sigmoid))  # the product rule
        dbias = dz.reshape(-1, dz.shape[-1]).sum(axis=0)
        return dz, dbias

    return record(y, (x, bias), backward)


def _biased(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, bias: function(x if bias is None else basic.cast(x + bias, dtype=x.dtype))


# Each takes a linear layer's product and its bias apart, so that a kernel can add one while it reads the
# other.
ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "gelu": gelu,
    "gelu_tanh": functools.partial(gelu, approximate="tanh"),
    "silu": silu,
    "relu": _biased(basic.relu),
    "tanh": _biased(basic.tanh),
}


@has_kernel(checks.glu)
def glu(x: Tensor, bias: Tensor | None, up: Tensor, /, *, activation: str) -> Tensor:
    """The gated linear unit: activation(x + bias) * up. With "silu" it is SwiGLU, and with "gelu" GeGLU."""
    return ACTIVATIONS[activation](x, bias) * up


@has_kernel(checks.rotate)
def rotate(x: Tensor, /, *, cos: Array, sin: Array) -> Tensor:
    """In each head of x (T, H*D), turn the pair of features i and i + D/2 by the i-th of a row's angles.

    cos and sin are (T, D/2).
    """
    xp = array_module(x.data)
    T, half = cos.shape
    heads = x.shape[1] // (2 * half)
    cos = xp.asarray(cos, dtype=x.dtype)[:, None]  # (T, 1, D/2): all heads turn alike
    sin = xp.asarray(sin, dtype=x.dtype)[:, None]

    def turn(a: Array, sin: Array) -> Array:
        pairs = a.reshape(T, heads, 2, half)
        u, v = pairs[:, :, 0], pairs[:, :, 1]  # (T, H, D/2)
        return xp.concatenate([u * cos - v * sin, v * cos + u * sin], axis=2).reshape(a.shape)

    return record(turn(x.data, sin), (x,), lambda dy: (turn(dy, -sin),))  # the gradient turns back


@has_kernel(checks.dropout)
def dropout(x: Tensor, residual: Tensor | None = None, /, *, noise: Noise | None) -> Tensor:
    """Zero a share of x (T, C), and add the residual. The backward pass draws the same mask again."""

    def drop(a: Array) -> Array:
        if noise is None:
            return a
        return a * noise.mask(array_module(a), a.dtype, a.shape[1])

    y = drop(x.data) if residual is None else residual.data + drop(x.data)
    return record(y, (x, residual), lambda dy: (drop(dy), dy))


@has_kernel(checks.layer_norm)
def layer_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None = None,
    /,
    *,
    eps: float = 1e-12,
    noise: Noise | None = None,
) -> Tensor:
    """Give each row of residual + dropout(x) mean 0 and variance 1, then scale and shift it."""
    xp = array_module(x.data)
    if noise is not None:
        x = dropout(x, noise=noise)
    if residual is not None:
        x = x + residual
    centred = x.data - x.data.mean(axis=-1, keepdims=True)  # (T, C)
    variance = (centred * centred).mean(axis=-1, keepdims=True)  # (T, 1)
    std = xp.sqrt(variance + eps)
    z = centred / std
    y = z * weight.data
    if bias is not None:
        y += bias.data

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        # Shifting a row, or stretching it along z, changes nothing: those two parts of dz are removed.
        dz = dy * weight.data  # (T, C)
        shift = dz.mean(axis=-1, keepdims=True)  # (T, 1)
        stretch = (dz * z).mean(axis=-1, keepdims=True)  # (T, 1)
        dx = (dz - shift - z * stretch) / std
        rows = tuple(range(dy.ndim - 1))  # every axis but the last
        dweight = (dy * z).sum(axis=rows)  # (C,)
        dbias = dy.sum(axis=rows)  # (C,)
        return dx, dweight, dbias

    return record(y, (x, weight, bias), backward)


@has_kernel(checks.rms_norm)
def rms_norm(x: Tensor, weight: Tensor, /, *, eps: float = 1e-6) -> Tensor:
    """Give each row of x (T, C) a mean square of 1, then scale it."""
    xp = array_module(x.data)
    rms = xp.sqrt((x.data * x.data).mean(axis=-1, keepdims=True) + eps)  # (T, 1)
    z = x.data / rms
    y = z * weight.data

    def backward(dy: Array) -> tuple[Array, Array]:
        dz = dy * weight.data  # (T, C)
        stretch = (dz * z).mean(axis=-1, keepdims=True)  # (T, 1)
        dx = (dz - z * stretch) / rms
        dweight = (dy * z).sum(axis=0)  # (C,)
        return dx, dweight

    return record(y, (x, weight), backward)


@has_kernel(checks.embedding)
def embedding(table: Tensor, /, *, ids: np.ndarray) -> Tensor:
    """Rows of table (V, C). A row that is used twice gets both gradients."""
    xp = array_module(table.data)
    ids = xp.asarray(ids)
    y = table.data[ids]  # (T, C)

    def backward(dy: Array) -> tuple[Array]:
        dtable = xp.zeros(table.shape, dy.dtype)
        xp.add.at(dtable, ids, dy)
        return (dtable,)

    return record(y, (table,), backward)


def sum_by(x: Tensor, *, ids: np.ndarray, count: int) -> Tensor:
    """(count, C): the rows of x (T, C) added up by their ids. It is `embedding` run backwards."""
    xp = array_module(x.data)
    ids = xp.asarray(ids)
    y = xp.zeros((count, x.shape[1]), np.float64)  # since a GPU adds the rows in any order
    xp.add.at(y, ids, x.data.astype(y.dtype))
    return record(y.astype(x.dtype), (x,), lambda dy: (dy[ids],))


@has_kernel(checks.pool)
def pool(x: Tensor, /, *, offsets: np.ndarray, weights: np.ndarray) -> Tensor:
    """(N, C): for each sequence, the sum of its rows of x (T, C) times their weights (T,)."""
    xp = array_module(x.data)
    rows, real = rows_by_sequence(offsets)  # (N, L)
    padded_weights = xp.asarray(np.where(real, weights[rows], 0), dtype=x.dtype)  # (N, L)
    padded_x = x.data[xp.asarray(rows)]  # (N, L, C)
    y = padded_weights[:, None] @ padded_x  # (N, 1, C)

    def backward(dy: Array) -> tuple[Array]:
        sequence_ids = xp.asarray(real.nonzero()[0])  # (T,)
        return (dy[sequence_ids] * xp.asarray(weights[:, None], dtype=x.dtype),)

    return record(y[:, 0], (x,), backward)


def normalize(x: Tensor, *, eps: float = 1e-12) -> Tensor:
    """Scale each row of x (N, D), float32 or wider, to unit length; a zero row stays zero."""
    xp = array_module(x.data)
    length = xp.sqrt((x.data * x.data).sum(axis=-1, keepdims=True))  # (N, 1)
    length = xp.maximum(length, eps)
    y = x.data / length

    def backward(dy: Array) -> tuple[Array]:
        # Moving along y changes only the length, so that part of dy is removed.
        along = (dy * y).sum(axis=-1, keepdims=True)  # (N, 1)
        inverse = xp.where(length > eps, 1 / length, 0)  # a zero row has no direction, and no gradient
        return ((dy - y * along) * inverse,)

    return record(y, (x,), backward)


@has_kernel(checks.cross_entropy)
def cross_entropy(logits: Tensor, /, *, targets: np.ndarray) -> Tensor:
    """The mean of -log softmax(logits (N, V))[target], and 0 for no rows."""
    xp = array_module(logits.data)
    count = max(len(targets), 1)
    correct = (xp.arange(len(targets)), xp.asarray(targets))  # the row and column of each target
    shifted = logits.data - logits.data.max(axis=1, keepdims=True)  # so that exp cannot overflow
    log_p = shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))  # (N, V)
    loss = (log_p[correct] / -count).sum()

    def backward(dy: Array) -> tuple[Array]:
        # The probabilities, less the one-hot targets.
        dlogits = xp.exp(log_p)
        dlogits[correct] -= 1
        return (dlogits * (dy / count),)

    return record(loss, (logits,), backward)


def rows_by_sequence(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, L) row numbers, a short sequence repeating its last; and (N, L), true where it is no repeat."""
    starts = offsets[:-1, None]  # (N, 1)
    ends = offsets[1:, None]
    longest = np.diff(offsets).max(initial=0)
    rows = starts + np.arange(longest)  # (N, L)
    return np.minimum(rows, ends - 1), rows < ends
