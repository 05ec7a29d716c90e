"""Which features of a batch's views are compared: pairs of anchors (N, 1 or L, D) and targets (N, L, D)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, basic, layers
from tinyct.errors import TinyctError
from tinyct.models.image_encoder import Features, ImageEncoder
from tinyct.nn.convolution import BatchStats, Convolution, ProjectionHead
from tinyct.nn.layers import Init, Linear
from tinyct.nn.module import Module

Pairs = list[tuple[Tensor, Tensor]]
NewHead = Callable[[int], ProjectionHead]  # for features of a width


def by_view(x: Tensor) -> tuple[Tensor, Tensor]:
    """(2N, ..., D) -> (N, L, D) twice."""
    x = x.reshape(len(x), -1, x.shape[-1])
    return x[: len(x) // 2], x[len(x) // 2 :]


class Last(Module):
    """Each view's h against the other's."""

    views, tasks = 2, 1

    def __init__(self, encoder: ImageEncoder, new_head: NewHead, init: Init):
        self.head = new_head(encoder.widths[-1])

    def forward(self, features: Features, batch_stats: BatchStats, keys: np.ndarray) -> Pairs:
        a, b = by_view(self.head(features.h, batch_stats))
        return [(a, b), (b, a)]


class Scales(Module):
    """One view's h against every place in the other's two maps; and one place against the coarser map."""

    views, tasks = 2, 3

    def __init__(self, encoder: ImageEncoder, new_head: NewHead, init: Init):
        self.heads = [new_head(width) for width in encoder.widths]
        if not self.heads[0].layers and len({*encoder.widths}) > 1:
            raise TinyctError("maps of different widths need a head, to be compared")

    def forward(self, features: Features, batch_stats: BatchStats, keys: np.ndarray) -> Pairs:
        fine, coarse, whole = (by_view(head(x, batch_stats)) for head, x in zip(self.heads, features))
        (N, L, D), pairs = coarse[0].shape, []
        for own, other in (0, 1), (1, 0):
            place = layers.embedding(coarse[own].reshape(-1, D), ids=np.arange(N) * L + keys[own] % L)
            pairs += [(whole[own], coarse[other]), (whole[own], fine[other])]
            pairs += [(place.reshape(N, 1, D), coarse[other])]
        return pairs


class Downward(Module):
    """From the patches so far, predict those 2 to 5 rows below. The very next row shares pixels with them."""

    views, tasks = 1, 1

    def __init__(self, encoder: ImageEncoder, new_head: NewHead, init: Init):
        c, width = encoder.config, encoder.widths[-1]
        rows = (c.image_size - c.patch) // (c.patch // 2) + 1 if c.patch else 0
        if rows < 3:
            raise TinyctError(
                "the extraction 'context' needs a model that reads at least three rows of patches"
            )
        self.head = new_head(width)
        width = self.head(Tensor(np.zeros((1, width), np.float32)), None).shape[1]
        self.masked = [Convolution(width, width, (2, 3), init, padding=1) for _ in range(2)]
        self.predict = [Linear(width, width, init=init) for _ in range(2, min(rows, 6))]

    def context(self, z: Tensor) -> Tensor:
        """A window has two rows and the padding adds one above, so row i sees rows i - 1 and i."""
        for convolution in self.masked:
            z = z + basic.relu(convolution(z)[:, :-1])
        return z

    def forward(self, features: Features, batch_stats: BatchStats, keys: np.ndarray) -> Pairs:
        z = self.head(features.fine, batch_stats)  # (N, rows, columns, D)
        c, shape = self.context(z), (len(z), -1, z.shape[-1])
        return [(W(c[:, :-k]).reshape(shape), z[:, k:].reshape(shape)) for k, W in enumerate(self.predict, 2)]


EXTRACTIONS: dict[str, Any] = {"last": Last, "scales": Scales, "context": Downward}
