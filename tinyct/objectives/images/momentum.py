"""What MoCo, BYOL and SimCLR v2 keep between steps: a network that trails the trained one."""

import copy

from tinyct.autograd import Tensor, no_grad
from tinyct.backend import Array
from tinyct.errors import TinyctError
from tinyct.models.images.encoder import ImageEncoder
from tinyct.nn.convolution import BatchStats
from tinyct.nn.module import Module, walk


class Projected(Module):
    """An encoder and the layers after it."""

    def __init__(self, encoder: ImageEncoder, *heads: Module):
        self.encoder = encoder
        self.heads = heads

    def forward(self, images: Array, batch_stats: BatchStats) -> Tensor:
        x = self.encoder.features(images, batch_stats).h
        for head in self.heads:
            x = head(x, batch_stats)
        return x

    def used_tensors(self) -> list[Tensor]:
        return [tensor for _, tensor in walk([self.encoder.network, self.heads])]


class Target(Module):
    """An exponential moving average of a network. No gradient reaches it."""

    def __init__(self, online: Projected):
        # A copy without the encoder's own heads.
        self.network = copy.deepcopy(online, {id(online.encoder.heads): {}})
        for parameter in self.network.parameters():
            parameter.requires_grad = False

    def forward(self, images: Array) -> Tensor:
        with no_grad():
            return self.network(images, {})

    def update_ema(self, online: Projected, momentum: float) -> None:
        for target, source in zip(self.network.used_tensors(), online.used_tensors()):
            target.data = target.data + (1 - momentum) * (source.data - target.data)


def momentum_for(given: float | None, default: float, steps: int) -> float:
    """Return the momentum. The papers' runs are long: in a short one, average over a twentieth of it."""
    if given is None:
        return min(default, max(1 - 20 / max(steps, 1), 0.9))
    if not 0 <= given <= 1:
        raise TinyctError(f"momentum should be from 0 to 1, not {given}")
    return given
