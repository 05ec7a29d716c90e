"""Layers for feature maps (N, H, W, C).

There is no training mode. A call that is given `batch_stats` normalises by its own batch, and notes the
statistics there for whoever trains; a call without it uses the running averages.
"""

import itertools
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, basic, image
from tinyct.backend import Array
from tinyct.nn.layers import Init, Linear
from tinyct.nn.module import Module

BatchStats = dict["BatchNorm", list[Array]] | None
DEFAULT_STD = 0.0176  # the standard deviation of the truncated normal that an Init draws by default


def fan_in_init(init: Init, fan_in: int) -> Init:
    """Rescale an Init to PyTorch's variance, 1 / (3 fan_in). Before a norm, smaller weights turn faster."""

    def draw(*shape: int) -> np.ndarray:
        values = init(*shape)
        return values * np.float32((3 * fan_in) ** -0.5 / DEFAULT_STD) if values.flags.writeable else values

    return draw


class Convolution(Module):
    def __init__(self, inputs: int, outputs: int, size: tuple[int, int], init: Init, **sliding: int):
        init = fan_in_init(init, fan_in=inputs * size[0] * size[1])
        self.weight = Tensor(init(*size, inputs, outputs), requires_grad=True)
        self.sliding = sliding  # stride, padding, dilation

    def forward(self, x: Tensor) -> Tensor:
        return image.convolution(x, self.weight, given=not x.requires_grad, **self.sliding)


class GroupNorm(Module):
    def __init__(self, width: int):
        self.weight = Tensor(np.ones(width, np.float32), requires_grad=True)
        self.bias = Tensor(np.zeros(width, np.float32), requires_grad=True)

    def forward(
        self, x: Tensor, batch_stats: BatchStats, residual: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        x = self.normalize(x)
        x = x if residual is None else x + residual
        return basic.relu(x) if relu else x

    def normalize(self, x: Tensor) -> Tensor:
        """Normalise in up to 32 groups, of at least 8 channels if there are so many."""
        width = len(self.bias)
        groups = max(n for n in range(1, 33) if width % n == 0 and n <= max(width // 8, 1))
        return image.group_norm(x, self.weight, self.bias, groups=groups)


class BatchNorm(GroupNorm):
    def __init__(self, width: int):
        super().__init__(width)
        self.mean = Tensor(np.zeros(width, np.float32))
        self.variance = Tensor(np.ones(width, np.float32))

    def forward(
        self, x: Tensor, batch_stats: BatchStats, residual: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        if batch_stats is None:
            scale = self.weight * (self.variance + 1e-5) ** -0.5
            return image.affine(x, scale, self.bias - self.mean * scale, residual, relu=relu)
        return image.batch_norm(
            x, self.weight, self.bias, residual, relu=relu, batch_stats=batch_stats.setdefault(self, [])
        )

    def update_ema(self, statistics: list[Array], rate: float) -> None:
        for running, now in zip((self.mean, self.variance), statistics):
            running.data = running.data + rate * (now - running.data)


NORMS = {"batch": BatchNorm, "group": GroupNorm}


class Normed(Module):
    """A layer and its norm; then a residual, if there is one; then ReLU."""

    def __init__(self, layer: Convolution | Linear, norm: str, relu: bool = True):
        self.layer = layer
        self.relu = relu
        outputs = layer.weight.shape[0] if isinstance(layer, Linear) else layer.weight.shape[-1]
        self.norm = NORMS[norm](outputs)

    def forward(self, x: Tensor, batch_stats: BatchStats, residual: Tensor | None = None) -> Tensor:
        return self.norm(self.layer(x), batch_stats, residual, self.relu)


class ProjectionHead(Module):
    """Linear layers of the given widths with ReLU between, and before each ReLU a `norm`, if one is named."""

    def __init__(self, widths: list[int], init: Init, norm: str = "", norm_last: bool = False):
        self.layers: list[Any] = []
        for n, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            is_last = n == len(widths) - 2
            normed = bool(norm) and (norm_last or not is_last)
            layer = Linear(
                inputs, outputs, bias=not normed, init=fan_in_init(init, inputs)
            )  # a norm has its own
            self.layers.append(Normed(layer, norm, relu=not is_last) if normed else layer)

    def forward(self, x: Tensor, batch_stats: BatchStats) -> Tensor:
        for layer in self.layers:
            if isinstance(layer, Normed):
                x = layer(x, batch_stats)
            elif layer is self.layers[-1]:
                x = layer(x)
            else:
                x = basic.relu(layer(x))
        return x
