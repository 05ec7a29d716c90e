"""MoCo, with the head of its second version (He et al. 2019, arXiv:1911.05722; Chen et al. 2020).

Keep the keys of earlier batches in a queue, so that a small batch has many negatives. Keys come from a slow
average of the network, which keeps the old ones comparable with the new.

    loss = CE([q . k+, q . queue] / t, 0);   key weights <- m key weights + (1 - m) query weights
"""

import math
from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, softplus
from tinyct.autograd.layers import embedding, normalize
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.backend import Array, array_module
from tinyct.errors import check_count
from tinyct.losses.pairs import above_zero, dots
from tinyct.nn.convolution import ProjectionHead
from tinyct.nn.module import Module
from tinyct.objectives.base import Context
from tinyct.objectives.images.base import ImageItem, ImageObjective, head_widths
from tinyct.objectives.images.momentum import Projected, Target, momentum_for

PARTS = 4  # of a batch, each with its own statistics


@dataclass(eq=False)
class MoCo(ImageObjective):
    """A view must pick its partner out of a queue of earlier images; needs only images."""

    temperature: float = 0.2
    head: int = 2  # layers between h and q
    dimensions: int = 128  # of q
    queue_: int | None = None  # 65,536, or half the images, or as many as are fresh: whichever is least
    momentum: float | None = None

    def setup(self, context: Context) -> None:
        super().setup(context)
        width = self.encoder.widths[-1]
        widths = head_widths(width, self.head, self.dimensions)
        size = min(65536, len(context.examples) // 2) if self.queue_ is None else self.queue_
        self.queue = Queue(check_count("queue", size, 1), self.dimensions if self.head else width)
        self.queue.push(context.init(*self.queue.rows.shape))  # noise, until there are keys
        self.online = Projected(self.encoder, ProjectionHead(widths, context.init))
        self.target = Target(self.online)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        """Return queries and keys. Batch statistics would leak the pairs, so they are grouped differently."""
        N = len(batch)
        x = self.views(batch, 2)
        parts = min(PARTS, max(N // 2, 1))
        runs = np.array_split(np.arange(N), parts)  # 0 1 | 2 3 | ...
        dealt = [np.arange(n, N, parts) for n in range(parts)]  # 0 4 | 1 5 | ...
        queries = [self.online(x[rows], self.batch_stats) for rows in runs]
        keys = concatenate(*(self.target(x[N + rows]) for rows in dealt))
        return concatenate(*queries), embedding(keys, ids=np.concatenate(dealt).argsort())  # (N, D) each

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        queries, keys = embeddings
        self.keys = keys.data  # they join the queue after the step
        return queue_loss(queries, keys.detach(), self.negatives(len(batch)), self.temperature)

    def negatives(self, batch_size: int) -> Tensor:
        """Return the queue's fresh keys: those from the last quarter of 1 / (1 - m) steps, the EMA's span."""
        keys = self.queue.contents()
        if self.queue_ is None and self.m < 1:
            return keys[: math.ceil(batch_size / (4 * (1 - self.m)))]
        return keys

    def at_step(self, step: int, steps: int) -> None:
        self.m = momentum_for(self.momentum, 0.999, steps)

    def after_step(self, step: int) -> None:
        super().after_step(step)
        self.target.update_ema(self.online, self.m)
        self.queue.push(self.keys)


class Queue(Module):
    """The latest unit vectors, newest first."""

    def __init__(self, size: int, width: int):
        self.rows = Tensor(np.zeros((check_count("queue", size, 0), width), np.float32))
        self.filled = Tensor(np.zeros(1, np.int64))

    def push(self, keys: Array) -> None:
        xp = array_module(keys)
        size = len(self.rows)
        self.rows.data = xp.concatenate([normalize(Tensor(keys)).data, self.rows.data])[:size]
        self.filled.data = xp.minimum(self.filled.data + len(keys), size)

    def contents(self) -> Tensor:
        return Tensor(self.rows.data[: self.filled.item()])


def queue_loss(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Return InfoNCE, in the form of losses/contrastive.py, with the same negatives for every query."""
    q = normalize(queries)
    scale = 1 / above_zero("temperature", temperature)
    groups = np.zeros(len(q), int), np.ones(len(negatives), int)  # no pair is left out
    others = similarity_logsumexp(q, negatives, scale=scale, groups=groups)  # (N,)
    return softplus(others - dots(q, normalize(keys)) * scale).mean()
