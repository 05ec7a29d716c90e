"""What MoCo, BYOL and SimCLR v2 keep between steps: a network that trails the trained one, and a queue."""

import copy

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import softplus
from tinyct.autograd.layers import normalize
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError, check_count
from tinyct.losses.pairs import above_zero, dots
from tinyct.models.image_encoder import ImageEncoder
from tinyct.nn.convolution import BatchStats
from tinyct.nn.module import Module


class Projected(Module):
    """An encoder and the layers after it."""

    def __init__(self, encoder: ImageEncoder, *heads: Module):
        self.encoder, self.heads = encoder, heads

    def forward(self, images: Array, batch_stats: BatchStats) -> Tensor:
        x = self.encoder.features(images, batch_stats).h
        for head in self.heads:
            x = head(x, batch_stats)
        return x


class Target(Module):
    """A moving average of a network. No gradient reaches it."""

    def __init__(self, online: Projected):
        self.network = copy.deepcopy(online, {id(online.encoder.heads): {}})
        for parameter in self.network.parameters():
            parameter.requires_grad = False

    def forward(self, images: Array) -> Tensor:
        with no_grad():
            return self.network(images, {})

    def update_ema(self, online: Projected, momentum: float) -> None:
        own = self.network.encoder.network, *self.network.heads
        for mine, theirs in zip(own, (online.encoder.network, *online.heads)):
            for x, goal in zip(mine.named_tensors().values(), theirs.named_tensors().values()):
                x.data = x.data + (1 - momentum) * (goal.data - x.data)


def momentum_for(given: float | None, usual: float, steps: int) -> float:
    """The papers' runs are long. In a short one, the average is kept to a twentieth of the steps."""
    if given is not None and not 0 <= given <= 1:
        raise TinyctError(f"momentum should be from 0 to 1, not {given}")
    return min(usual, max(1 - 20 / max(steps, 1), 0.9)) if given is None else given


class Queue(Module):
    """The latest unit vectors, newest first."""

    def __init__(self, size: int, width: int):
        self.rows = Tensor(np.zeros((check_count("queue", size, 0), width), np.float32))
        self.filled = Tensor(np.zeros(1, np.int64))

    def push(self, keys: Array) -> None:
        xp, size = array_module(keys), len(self.rows)
        self.rows.data = xp.concatenate([normalize(Tensor(keys)).data, self.rows.data])[:size]
        self.filled.data = xp.minimum(self.filled.data + len(keys), size)

    def contents(self) -> Tensor:
        return Tensor(self.rows.data[: self.filled.item()])

    def loss(self, anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
        """InfoNCE against the queue."""
        a, scale, crowd = normalize(anchors), 1 / above_zero("temperature", temperature), self.contents()
        groups = np.zeros(len(a), int), np.ones(len(crowd), int)
        others = similarity_logsumexp(a, crowd, scale=scale, groups=groups)
        return softplus(others - dots(a, normalize(positives)) * scale).mean()
