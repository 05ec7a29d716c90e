"""Arithmetic, elementwise functions, reductions and shapes. Each op is its value, then its gradient."""

from typing import Any

import numpy as np

from tinyct.autograd.tensor import Tensor, record
from tinyct.backend import Array, array_module

Axis = int | tuple[int, ...] | None


def unbroadcast(dy: Array, shape: tuple[int, ...]) -> Array:
    """An input that was repeated by broadcasting gets the sum of the gradients of its copies."""
    if dy.shape == shape:
        return dy
    padded = (1,) * (dy.ndim - len(shape)) + shape
    return dy.sum(axis=tuple(i for i, n in enumerate(padded) if n == 1)).reshape(shape)


def add(a: Tensor, b: Tensor) -> Tensor:
    return record(a.data + b.data, (a, b), lambda dy: (unbroadcast(dy, a.shape), unbroadcast(dy, b.shape)))


def multiply(a: Tensor, b: Tensor) -> Tensor:
    def backward(dy: Array) -> tuple[Array, Array]:
        da = unbroadcast(dy * b.data, a.shape) if a.requires_grad else None
        return da, unbroadcast(dy * a.data, b.shape) if b.requires_grad else None

    return record(a.data * b.data, (a, b), backward)


def divide(a: Tensor, b: Tensor) -> Tensor:
    y = a.data / b.data

    def backward(dy: Array) -> tuple[Array, Array]:
        return unbroadcast(dy / b.data, a.shape), unbroadcast(-dy * y / b.data, b.shape)

    return record(y, (a, b), backward)


def power(x: Tensor, *, exponent: float) -> Tensor:
    def backward(dy: Array) -> tuple[Array]:
        # Below an exponent of 1 the slope at zero is infinite. Taking it as 0 lets two equal vectors train.
        flat = (x.data == 0) & (exponent < 1)
        return (dy * exponent * (x.data + flat) ** (exponent - 1) * ~flat,)

    return record(x.data**exponent, (x,), backward)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """(..., M, K) @ (..., K, N). As in NumPy, a vector is a row on the left and a column on the right."""
    left = a.data[None] if a.data.ndim == 1 else a.data
    right = b.data[:, None] if b.data.ndim == 1 else b.data

    def backward(dy: Array) -> tuple[Array, Array]:
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        dy = dy.reshape(*stack, left.shape[-2], right.shape[-1])
        da, db = dy @ right.swapaxes(-1, -2), left.swapaxes(-1, -2) @ dy
        return unbroadcast(da, left.shape).reshape(a.shape), unbroadcast(db, right.shape).reshape(b.shape)

    return record(a.data @ b.data, (a, b), backward)


def exp(x: Tensor) -> Tensor:
    y = array_module(x.data).exp(x.data)
    return record(y, (x,), lambda dy: (dy * y,))


def log(x: Tensor) -> Tensor:
    return record(array_module(x.data).log(x.data), (x,), lambda dy: (dy / x.data,))


def sqrt(x: Tensor) -> Tensor:
    """At zero the slope is infinite. Taking it as 0 lets the distance between two equal vectors train."""
    xp = array_module(x.data)
    y = xp.sqrt(x.data)
    return record(y, (x,), lambda dy: (dy / xp.where(y == 0, np.inf, 2 * y),))


def absolute(x: Tensor) -> Tensor:
    xp = array_module(x.data)
    return record(xp.abs(x.data), (x,), lambda dy: (dy * xp.sign(x.data),))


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
    return record(array_module(x.data).maximum(x.data, 0), (x,), lambda dy: (dy * (x.data > 0),))


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow. Its slope is the sigmoid, exp(x) / (1 + exp(x))."""
    xp = array_module(x.data)
    y = xp.maximum(x.data, 0) + xp.log1p(xp.exp(-xp.abs(x.data)))
    return record(y, (x,), lambda dy: (dy * xp.exp(x.data - y),))


def total(x: Tensor, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    y = x.data.sum(axis=axis, keepdims=True)

    def backward(dy: Array) -> tuple[Array]:
        return (array_module(x.data).broadcast_to(dy.reshape(y.shape), x.shape),)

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
    weights = array_module(x.data).exp(x.data - x.data.max(axis=axis, keepdims=True))
    p = weights / weights.sum(axis=axis, keepdims=True)
    return record(p, (x,), lambda dy: (p * (dy - (dy * p).sum(axis=axis, keepdims=True)),))


def logsumexp(x: Tensor) -> Tensor:
    """log(sum(exp(x))) over the last axis. Subtracting the maximum keeps exp from overflowing."""
    xp = array_module(x.data)
    peak = x.data.max(axis=-1, keepdims=True)
    y = peak + xp.log(xp.exp(x.data - peak).sum(axis=-1, keepdims=True))
    return record(y[..., 0], (x,), lambda dy: (dy[..., None] * xp.exp(x.data - y),))


def reshape(x: Tensor, *, shape: int | tuple[int, ...]) -> Tensor:
    return record(x.data.reshape(shape), (x,), lambda dy: (dy.reshape(x.shape),))


def transpose(x: Tensor, *, axes: tuple[int, ...] | None = None) -> Tensor:
    back = axes and tuple(np.argsort(axes).tolist())
    return record(x.data.transpose(axes), (x,), lambda dy: (dy.transpose(back),))


def index(x: Tensor, *, key: Any) -> Tensor:
    def backward(dy: Array) -> tuple[Array]:
        xp = array_module(x.data)
        dx = xp.zeros(x.shape, dy.dtype)
        if all(isinstance(part, slice | int) for part in (key if isinstance(key, tuple) else [key])):
            dx[key] = dy
        else:
            xp.add.at(dx, key, dy)  # `dx[key] += dy` would count a repeated index once
        return (dx,)

    return record(x.data[key], (x,), backward)


def concatenate(*xs: Tensor, axis: int = 0) -> Tensor:
    xp = array_module(xs[0].data)
    cuts = np.cumsum([x.shape[axis] for x in xs[:-1]], dtype=int).tolist()
    return record(xp.concatenate([x.data for x in xs], axis=axis), xs, lambda dy: xp.split(dy, cuts, axis))


def cast(x: Tensor, *, dtype: Any) -> Tensor:
    if x.dtype == dtype:
        return x
    return record(x.data.astype(dtype), (x,), lambda dy: (dy.astype(x.dtype),))


def widen(x: Tensor) -> Tensor:
    """Half precision is for storing and multiplying; sums need float32."""
    return cast(x, dtype=np.float32) if x.dtype.itemsize == 2 else x
