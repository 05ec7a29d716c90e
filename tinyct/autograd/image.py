"""Ops on feature maps, channels last: (N, H, W, C) is N images, H rows, W columns and C channels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct.autograd import checks
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module


class Windows:
    """A window slides over padded maps. Each cell of it, a tap, sees one strided slice of them."""

    def __init__(self, x: Array, size: Any, stride: int, padding: int, dilation: int = 1, fill: float = 0):
        N, H, W, C = x.shape
        self.size, self.stride, self.dilation = size, stride, dilation
        self.inside = np.s_[:, padding : padding + H, padding : padding + W]
        self.padded = array_module(x).full((N, H + 2 * padding, W + 2 * padding, C), fill, x.dtype)
        self.padded[self.inside] = x

    def __iter__(self) -> Iterator[tuple[int, int, Any]]:
        """Each tap's row and column, and its slice."""
        for tap in np.ndindex(*self.size):
            cuts = [
                slice(self.dilation * n, length - self.dilation * (size - 1 - n), self.stride)
                for n, size, length in zip(tap, self.size, self.padded.shape[1:])
            ]
            yield tap[0], tap[1], (slice(None), *cuts)


@has_kernel(checks.convolution)
def convolution(
    x: Tensor, weight: Tensor, /, *, stride: int = 1, padding: int = 0, dilation: int = 1, given: bool = False
) -> Tensor:
    """Each tap of weight (rows, columns, In, Out) is a linear layer. A `given` x needs no gradient."""
    xp, w = array_module(x.data), weight.data
    windows, (In, Out) = Windows(x.data, w.shape[:2], stride, padding, dilation), w.shape[2:]

    def times(maps: Array, matrix: Array) -> Array:
        return (maps.reshape(-1, len(matrix)) @ matrix).reshape(*maps.shape[:-1], -1)

    def backward(dy: Array) -> tuple[Array, Array]:
        dpadded, dw = xp.zeros_like(windows.padded), xp.zeros_like(w)
        for i, j, tap in windows:
            dw[i, j] = windows.padded[tap].reshape(-1, In).T @ dy.reshape(-1, Out)
            if not given:
                dpadded[tap] += times(dy, w[i, j].T)
        return dpadded[windows.inside], dw

    return record(sum(times(windows.padded[tap], w[i, j]) for i, j, tap in windows), (x, weight), backward)


def average_pool(x: Tensor, *, size: int, stride: int) -> Tensor:
    """The mean of each window."""
    checks.windows(x.data, (size, size), stride)
    windows = Windows(x.data, (size, size), stride, 0)

    def backward(dy: Array) -> tuple[Array]:
        dx, share = array_module(dy).zeros_like(x.data), dy / size**2
        for _, _, tap in windows:
            dx[tap] += share
        return (dx,)

    return record(sum(x.data[tap] for _, _, tap in windows) / size**2, (x,), backward)


def max_pool(x: Tensor, *, size: int, stride: int, padding: int = 0) -> Tensor:
    """The largest value of each window. Of equal ones, the first gets the gradient."""
    checks.windows(x.data, (size, size), stride, padding)
    xp, windows = array_module(x.data), Windows(x.data, (size, size), stride, padding, fill=-np.inf)
    y, *others = (windows.padded[tap] for _, _, tap in windows)
    for seen in others:
        y = xp.maximum(y, seen)

    def backward(dy: Array) -> tuple[Array]:
        dpadded = xp.zeros_like(windows.padded)
        for _, _, tap in windows:
            taken = dy * (windows.padded[tap] == y)
            dpadded[tap] += taken
            dy = dy - taken
        return (dpadded[windows.inside],)

    return record(y, (x,), backward)


@has_kernel(checks.batch_norm)
def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    residual: Tensor | None = None,
    /,
    *,
    eps: float = 1e-5,
    relu: bool = False,
    batch_stats: list[Array] | None = None,
) -> Tensor:
    """Give each channel of x (..., C) mean 0 and variance 1 over the batch; scale, shift, add, and rectify.

    The batch's means (C,) and unbiased variances (C,) are put in `batch_stats`.
    """
    rows, count = tuple(range(x.data.ndim - 1)), x.data.size // x.shape[-1]
    z, mean, variance = _standardize(x.data, rows, eps)
    if batch_stats is not None:
        batch_stats[:] = mean.ravel(), variance.ravel() * (count / max(count - 1, 1))
    y = z * weight.data + bias.data + (0 if residual is None else residual.data)
    y = array_module(y).maximum(y, 0) if relu else y

    def backward(dy: Array) -> tuple[Array, ...]:
        dy = dy * (y > 0) if relu else dy
        dx = _standardize_backward(dy * weight.data, z, variance + eps, rows)
        return dx, (dy * z).sum(axis=rows), dy.sum(axis=rows), dy

    return record(y, (x, weight, bias, residual), backward)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, *, groups: int, eps: float = 1e-5) -> Tensor:
    """Give each group of channels of each image mean 0 and variance 1, then scale and shift each channel."""
    checks.group_norm(x.data, weight.data, bias.data, groups)
    rows, grouped = tuple(range(x.data.ndim - 1)), (len(x), -1, groups, x.shape[-1] // groups)
    z, _, variance = _standardize(x.data.reshape(grouped), (1, 3), eps)

    def backward(dy: Array) -> tuple[Array, ...]:
        dx = _standardize_backward((dy * weight.data).reshape(grouped), z, variance + eps, (1, 3))
        return dx.reshape(x.shape), (dy * z.reshape(x.shape)).sum(axis=rows), dy.sum(axis=rows)

    return record(z.reshape(x.shape) * weight.data + bias.data, (x, weight, bias), backward)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """In float64, since NumPy adds along a leading axis one term at a time."""
    return x.mean(axis=axes, keepdims=True, dtype=np.float64).astype(x.dtype)


def _standardize(x: Array, axes: tuple[int, ...], eps: float) -> tuple[Array, Array, Array]:
    centred = x - (mean := _mean(x, axes))
    variance = _mean(centred * centred, axes)
    return centred * (variance + eps) ** -0.5, mean, variance


def _standardize_backward(dz: Array, z: Array, variance: Array, axes: tuple[int, ...]) -> Array:
    """As in layer norm, a shift or a stretch along z changes nothing, so those parts of dz are removed."""
    return (dz - _mean(dz, axes) - z * _mean(dz * z, axes)) * variance**-0.5
