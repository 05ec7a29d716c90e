"""Ops on feature maps, channels last: (N, H, W, C) is N images with C channels.

In this file H is the height and W the width, in pixels. Elsewhere H counts attention heads.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from tinyct.autograd import basic, checks
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array, array_module


class Windows:
    """A window slides over padded maps. Each cell of it, a tap, sees one strided slice of them."""

    def __init__(
        self, x: Array, size: Sequence[int], stride: int, padding: int, dilation: int = 1, fill: float = 0
    ) -> None:
        N, H, W, C = x.shape
        self.size = size
        self.stride = stride
        self.dilation = dilation
        self.inside = np.s_[:, padding : padding + H, padding : padding + W]
        self.padded = array_module(x).full((N, H + 2 * padding, W + 2 * padding, C), fill, x.dtype)
        self.padded[self.inside] = x

    def __iter__(self) -> Iterator[tuple[int, int, tuple[slice, ...]]]:
        """Each tap's row and column, and its slice."""
        rows, columns = self.size
        _, H, W, _ = self.padded.shape
        for i in range(rows):
            for j in range(columns):
                yield i, j, (slice(None), self._visited(i, rows, H), self._visited(j, columns, W))

    def _visited(self, tap: int, taps: int, length: int) -> slice:
        """Along one axis, the pixels that a tap visits. It leaves room for the taps before and after it."""
        taps_after = taps - 1 - tap
        return slice(self.dilation * tap, length - self.dilation * taps_after, self.stride)


@has_kernel(checks.convolution)
def convolution(
    x: Tensor, weight: Tensor, /, *, stride: int = 1, padding: int = 0, dilation: int = 1, given: bool = False
) -> Tensor:
    """Each tap of weight (rows, columns, In, Out) is a linear layer. A `given` x needs no gradient."""
    xp = array_module(x.data)
    w = weight.data
    rows, columns, In, Out = w.shape
    windows = Windows(x.data, (rows, columns), stride, padding, dilation)

    def times(maps: Array, matrix: Array) -> Array:
        """maps @ matrix, as one matrix multiplication over all the pixels."""
        pixels = maps.reshape(-1, len(matrix))
        return (pixels @ matrix).reshape(*maps.shape[:-1], -1)

    y = sum(times(windows.padded[tap], w[i, j]) for i, j, tap in windows)  # (N, H', W', Out)

    def backward(dy: Array) -> tuple[Array, Array]:
        dpadded = xp.zeros_like(windows.padded)
        dw = xp.zeros_like(w)
        for i, j, tap in windows:
            dw[i, j] = windows.padded[tap].reshape(-1, In).T @ dy.reshape(-1, Out)
            if not given:
                dpadded[tap] += times(dy, w[i, j].T)
        return dpadded[windows.inside], dw

    return record(y, (x, weight), backward)


def average_pool(x: Tensor, *, size: int, stride: int) -> Tensor:
    """The mean of each window."""
    checks.windows(x.data, (size, size), stride)
    windows = Windows(x.data, (size, size), stride, padding=0)
    y = sum(x.data[tap] for _, _, tap in windows) / size**2

    def backward(dy: Array) -> tuple[Array]:
        dx = array_module(dy).zeros_like(x.data)
        share = dy / size**2
        for _, _, tap in windows:
            dx[tap] += share
        return (dx,)

    return record(y, (x,), backward)


def max_pool(x: Tensor, *, size: int, stride: int, padding: int = 0) -> Tensor:
    """The largest value of each window. Of equal ones, the first gets the gradient."""
    checks.windows(x.data, (size, size), stride, padding)
    xp = array_module(x.data)
    windows = Windows(x.data, (size, size), stride, padding, fill=-np.inf)
    y = reduce(xp.maximum, (windows.padded[tap] for _, _, tap in windows))

    def backward(dy: Array) -> tuple[Array]:
        dpadded = xp.zeros_like(windows.padded)
        for _, _, tap in windows:
            is_max = windows.padded[tap] == y
            taken = dy * is_max
            dpadded[tap] += taken
            dy = dy - taken  # none is left for an equal value at a later tap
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
    rows = tuple(range(x.data.ndim - 1))  # every axis but the channels
    z, mean, variance = _standardize(x.data, rows, eps)
    if batch_stats is not None:
        count = x.data.size // x.shape[-1]
        unbiased = variance * (count / max(count - 1, 1))
        batch_stats[:] = [mean.ravel(), unbiased.ravel()]
    y = z * weight.data + bias.data
    if residual is not None:
        y = y + residual.data
    if relu:
        y = array_module(y).maximum(y, 0)

    def backward(dy: Array) -> tuple[Array, ...]:
        if relu:
            dy = dy * (y > 0)
        dx = _standardize_backward(dy * weight.data, z, variance + eps, rows)
        dweight = (dy * z).sum(axis=rows)
        dbias = dy.sum(axis=rows)
        return dx, dweight, dbias, dy

    return record(y, (x, weight, bias, residual), backward)


@has_kernel(checks.batch_norm)
def affine(
    x: Tensor, scale: Tensor, shift: Tensor, residual: Tensor | None = None, /, *, relu: bool = False
) -> Tensor:
    """Scale and shift each channel of x (..., C), add, and rectify: batch norm with fixed statistics."""
    y = x * scale + shift
    if residual is not None:
        y = y + residual
    return basic.relu(y) if relu else y


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, *, groups: int, eps: float = 1e-5) -> Tensor:
    """Give each group of channels of each image mean 0 and variance 1, then scale and shift each channel."""
    checks.group_norm(x.data, weight.data, bias.data, groups)
    rows = tuple(range(x.data.ndim - 1))  # every axis but the channels
    grouped = (len(x), -1, groups, x.shape[-1] // groups)  # (N, H * W, groups, channels of a group)
    z, _, variance = _standardize(x.data.reshape(grouped), (1, 3), eps)
    y = z.reshape(x.shape) * weight.data + bias.data

    def backward(dy: Array) -> tuple[Array, ...]:
        dz = (dy * weight.data).reshape(grouped)
        dx = _standardize_backward(dz, z, variance + eps, (1, 3)).reshape(x.shape)
        dweight = (dy * z.reshape(x.shape)).sum(axis=rows)
        dbias = dy.sum(axis=rows)
        return dx, dweight, dbias

    return record(y, (x, weight, bias), backward)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """In float64, since NumPy adds along a leading axis one term at a time."""
    return x.mean(axis=axes, keepdims=True, dtype=np.float64).astype(x.dtype)


def _standardize(x: Array, axes: tuple[int, ...], eps: float) -> tuple[Array, Array, Array]:
    mean = _mean(x, axes)
    centred = x - mean
    variance = _mean(centred * centred, axes)
    return centred * (variance + eps) ** -0.5, mean, variance


def _standardize_backward(dz: Array, z: Array, variance: Array, axes: tuple[int, ...]) -> Array:
    """As in layer norm, a shift or a stretch along z changes nothing, so those parts of dz are removed."""
    return (dz - _mean(dz, axes) - z * _mean(dz * z, axes)) * variance**-0.5
