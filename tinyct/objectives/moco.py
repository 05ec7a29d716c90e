"""MoCo, with the head of its second version (He et al. 2019, arXiv:1911.05722; Chen et al. 2020).

Keep the keys of earlier batches in a queue, so that a small batch has many negatives. Keys come from a slow
average of the network, which keeps the old ones comparable with the new.

    loss = CE([q . k+, q . queue] / t, 0);   key weights <- m key weights + (1 - m) query weights
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.autograd.layers import embedding
from tinyct.errors import check_count
from tinyct.nn.convolution import ProjectionHead
from tinyct.nn.layers import Init
from tinyct.objectives.framework import Framework, ImageItem
from tinyct.objectives.momentum import Projected, Queue, Target, momentum_for

PARTS = 4  # of a batch, each with its own statistics


@dataclass(eq=False)
class MoCo(Framework):
    """A view must pick its partner out of a queue of earlier images; needs only images."""

    queue_: int | None = None  # 65,536, or if that is less, half the images
    momentum: float | None = None

    fixed = "extraction", "similarity", "loss_"

    def build(self, init: Init, examples: Sequence[Any]) -> None:
        size = min(65536, len(examples) // 2) if self.queue_ is None else check_count("queue", self.queue_, 1)
        self.queue = Queue(size, self.dimensions if self.head else self.encoder.widths[-1])
        self.queue.push(init(*self.queue.rows.shape))  # noise, until there are keys
        head = ProjectionHead([self.encoder.widths[-1]] * self.head + [self.dimensions], init)
        self.online = Projected(self.encoder, head)
        self.target = Target(self.online)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        """A batch's statistics would betray which key is a query's own, so the two get different company."""
        x, N = self.views(batch, 2), len(batch)
        parts = min(PARTS, max(N // 2, 1))
        queries = [self.online(x[rows], self.batch_stats) for rows in np.array_split(np.arange(N), parts)]
        dealt = [np.arange(n, N, parts) for n in range(parts)]
        keys = concatenate(*(self.target(x[N + rows]) for rows in dealt))
        return concatenate(*queries), embedding(keys, ids=np.concatenate(dealt).argsort())

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        queries, self.keys = embeddings[0], embeddings[1].data
        return self.queue.loss(
            queries, Tensor(self.keys), 0.2 if self.temperature is None else self.temperature
        )

    def at_step(self, step: int, steps: int) -> None:
        self.m = momentum_for(self.momentum, 0.999, steps)

    def after_step(self, step: int) -> None:
        super().after_step(step)
        self.target.update_ema(self.online, self.m)
        self.queue.push(self.keys)
