"""Arithmetic, elementwise functions, reductions and shapes. Each op is its value, then its gradient.

An op computes y from its inputs. Its `backward` takes dy, the gradient of the loss with respect to y, and
returns a tuple with the gradient for each input: dx for x, of x's shape. `xp` is NumPy, or CuPy on a GPU.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinyct.autograd.tensor import Tensor, record
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError

Axis = int | tuple[int, ...] | None


def unbroadcast(dy: Array, shape: tuple[int, ...]) -> Array:
    """An input that was repeated by broadcasting gets the sum of the gradients of its copies."""
    if dy.shape == shape:
        return dy
    padded = (1,) * (dy.ndim - len(shape)) + shape  # broadcasting puts new axes in front
    repeated = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return dy.sum(axis=repeated).reshape(shape)


def add(a: Tensor, b: Tensor) -> Tensor:
    y = a.data + b.data

    def backward(dy: Array) -> tuple[Array, Array]:
        return unbroadcast(dy, a.shape), unbroadcast(dy, b.shape)

    return record(y, (a, b), backward)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    y = a.data * b.data

    def backward(dy: Array) -> tuple[Array, Array]:
        da = unbroadcast(dy * b.data, a.shape) if a.requires_grad else None
        db = unbroadcast(dy * a.data, b.shape) if b.requires_grad else None
        return da, db

    return record(y, (a, b), backward)


def divide(a: Tensor, b: Tensor) -> Tensor:
    y = a.data / b.data

    def backward(dy: Array) -> tuple[Array, Array]:
        da = unbroadcast(dy / b.data, a.shape)
        db = unbroadcast(-dy * y / b.data, b.shape)
        return da, db

    return record(y, (a, b), backward)


def power(x: Tensor, *, exponent: float) -> Tensor:
    xp = array_module(x.data)
    y = x.data**exponent

    def backward(dy: Array) -> tuple[Array]:
        # Below an exponent of 1 the slope at zero is infinite. Taking it as 0 lets two equal vectors train.
        infinite = (x.data == 0) & (exponent < 1)
        base = xp.where(infinite, 1, x.data)
        dx = dy * exponent * base ** (exponent - 1)
        return (xp.where(infinite, 0, dx),)

    return record(y, (x,), backward)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """(..., M, K) @ (..., K, N). As in NumPy, a vector is a row on the left and a column on the right."""
    y = a.data @ b.data

    def backward(dy: Array) -> tuple[Array, Array]:
        left = a.data[None] if a.data.ndim == 1 else a.data  # (..., M, K)
        right = b.data[:, None] if b.data.ndim == 1 else b.data  # (..., K, N)
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        dy = dy.reshape(*batch, left.shape[-2], right.shape[-1])  # (..., M, N)
        dleft = unbroadcast(dy @ right.swapaxes(-1, -2), left.shape)
        dright = unbroadcast(left.swapaxes(-1, -2) @ dy, right.shape)
        return dleft.reshape(a.shape), dright.reshape(b.shape)

    return record(y, (a, b), backward)


def exp(x: Tensor) -> Tensor:
    y = array_module(x.data).exp(x.data)
    return record(y, (x,), lambda dy: (dy * y,))


def log(x: Tensor) -> Tensor:
    y = array_module(x.data).log(x.data)
    return record(y, (x,), lambda dy: (dy / x.data,))


def sqrt(x: Tensor) -> Tensor:
    """At zero the slope is infinite. Taking it as 0 lets the distance between two equal vectors train."""
    xp = array_module(x.data)
    y = xp.sqrt(x.data)
    return record(y, (x,), lambda dy: (dy / xp.where(y == 0, np.inf, 2 * y),))


def absolute(x: Tensor) -> Tensor:
    xp = array_module(x.data)
    y = xp.abs(x.data)
    return record(y, (x,), lambda dy: (dy * xp.sign(x.data),))


def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x)). Each side of zero has its own form, so that exp never overflows."""
    xp = array_module(x.data)
    small = xp.exp(-xp.abs(x.data))
    y = xp.where(x.data >= 0, 1, small) / (1 + small)
    return record(y, (x,), lambda dy: (dy * y * (1 - y),))


def tanh(x: Tensor) -> Tensor:
    y = array_module(x.data).tanh(x.data)
    return record(y, (x,), lambda dy: (dy * (1 - y * y),))


def relu(x: Tensor) -> Tensor:
    y = array_module(x.data).maximum(x.data, 0)
    return record(y, (x,), lambda dy: (dy * (x.data > 0),))


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow. Its slope is the sigmoid, exp(x) / (1 + exp(x))."""
    xp = array_module(x.data)
    y = xp.maximum(x.data, 0) + xp.log1p(xp.exp(-xp.abs(x.data)))
    return record(y, (x,), lambda dy: (dy * xp.exp(x.data - y),))


def total(x: Tensor, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The sum. Each of its terms gets its gradient."""
    xp = array_module(x.data)
    y = x.data.sum(axis=axis, keepdims=True)

    def backward(dy: Array) -> tuple[Array]:
        return (xp.broadcast_to(dy.reshape(y.shape), x.shape),)

    return record(y if keepdims else y.squeeze(axis), (x,), backward)


def maximum(x: Tensor, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The largest values. Elements that tie share the gradient equally."""
    y = x.data.max(axis=axis, keepdims=True)

    def backward(dy: Array) -> tuple[Array]:
        winners = (x.data == y).astype(x.dtype)
        return (dy.reshape(y.shape) * winners / winners.sum(axis=axis, keepdims=True),)

    return record(y if keepdims else y.squeeze(axis), (x,), backward)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis. Subtracting the maximum keeps exp from overflowing."""
    xp = array_module(x.data)
    peak = x.data.max(axis=axis, keepdims=True)
    weights = xp.exp(x.data - peak)
    p = weights / weights.sum(axis=axis, keepdims=True)

    def backward(dy: Array) -> tuple[Array]:
        # The probabilities sum to 1, so only how far dy is from its mean under p matters.
        mean = (dy * p).sum(axis=axis, keepdims=True)
        return (p * (dy - mean),)

    return record(p, (x,), backward)


def logsumexp(x: Tensor) -> Tensor:
    """log(sum(exp(x))) over the last axis. Subtracting the maximum keeps exp from overflowing."""
    xp = array_module(x.data)
    peak = x.data.max(axis=-1, keepdims=True)
    y = peak + xp.log(xp.exp(x.data - peak).sum(axis=-1, keepdims=True))  # (..., 1)

    def backward(dy: Array) -> tuple[Array]:
        p = xp.exp(x.data - y)  # the slope is the softmax
        return (dy[..., None] * p,)

    return record(y[..., 0], (x,), backward)


def reshape(x: Tensor, *, shape: int | tuple[int, ...]) -> Tensor:
    y = x.data.reshape(shape)
    return record(y, (x,), lambda dy: (dy.reshape(x.shape),))


def transpose(x: Tensor, *, axes: tuple[int, ...] | None = None) -> Tensor:
    """Put the axes in this order, or else reverse them."""
    y = x.data.transpose(axes)
    inverse = None if axes is None else tuple(np.argsort(axes).tolist())
    return record(y, (x,), lambda dy: (dy.transpose(inverse),))


def index(x: Tensor, *, key: Any) -> Tensor:
    """x[key], for any key that NumPy takes. The gradient goes back to the elements that were picked."""
    xp = array_module(x.data)
    y = x.data[key]

    def backward(dy: Array) -> tuple[Array]:
        dx = xp.zeros(x.shape, dy.dtype)
        parts = key if isinstance(key, tuple) else (key,)
        if all(isinstance(part, slice | int) for part in parts):  # no element is picked twice
            dx[key] = dy
        else:
            xp.add.at(dx, key, dy)  # `dx[key] += dy` would count a repeated index once
        return (dx,)

    return record(y, (x,), backward)


def concatenate(*xs: Tensor, axis: int = 0) -> Tensor:
    if not xs or not all(isinstance(x, Tensor) for x in xs):
        raise TinyctError("concatenate takes Tensors one by one: for a list, write concatenate(*tensors)")
    xp = array_module(xs[0].data)
    y = xp.concatenate([x.data for x in xs], axis=axis)

    def backward(dy: Array) -> list[Array]:
        cuts = np.cumsum([x.shape[axis] for x in xs[:-1]], dtype=int).tolist()
        return xp.split(dy, cuts, axis)

    return record(y, xs, backward)


def cast(x: Tensor, *, dtype: DTypeLike) -> Tensor:
    if x.dtype == dtype:
        return x
    y = x.data.astype(dtype)
    return record(y, (x,), lambda dy: (dy.astype(x.dtype),))


def widen(x: Tensor) -> Tensor:
    """Half precision is for storing and multiplying; sums need float32."""
    return cast(x, dtype=np.float32) if x.dtype.itemsize == 2 else x
