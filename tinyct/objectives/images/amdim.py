"""AMDIM (Bachman, Hjelm and Buchwalter 2019, arXiv:1906.00910).

Compare two views across scales: the whole of one must recognise each small part of the other. Its encoder
has no padding, so that the parts overlap little and carry no hint of where they are.

    loss = L(1 -> 5) + L(1 -> 7) + L(5 -> 5),   L the InfoNCE from a map of one size to the other view's
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import embedding
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError
from tinyct.losses.bounded import bounded_nce
from tinyct.models.images.encoder import Features, ImageEncoder
from tinyct.nn.convolution import BatchStats
from tinyct.nn.layers import Init
from tinyct.nn.module import Module
from tinyct.objectives.base import Context, by_view
from tinyct.objectives.images.base import ImageItem, ImageObjective, duplicate_images, projection_head


@dataclass(eq=False)
class AMDIM(ImageObjective):
    """The whole of one view must recognise the parts of another; needs only images."""

    head: int = 2  # layers between a map and what is compared
    dimensions: int = 128  # of what is compared

    network = "multiscale"

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.extract = AcrossScales(self.encoder, self.head, self.dimensions, context.init)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        features = self.encoder.features(self.views(batch, 2), self.batch_stats)
        return self.extract(features, self.batch_stats, batch)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        return summed_bounded_nce(embeddings, duplicate_images(batch)) * 0.5  # each term goes both ways


def summed_bounded_nce(compared: tuple[Tensor, ...], groups: np.ndarray) -> Tensor:
    """Sum the loss over anchors (N, 1, D) and their targets (N, L, D), which alternate."""
    pairs = zip(compared[::2], compared[1::2])
    terms = [bounded_nce(anchors[:, 0], targets, groups) for anchors, targets in pairs]
    return sum(terms[1:], terms[0])


class AcrossScales(Module):
    """Extracts the features that are compared. Each of the three maps has its own projection head."""

    def __init__(self, encoder: ImageEncoder, layers: int, dimensions: int, init: Init):
        self.heads = [projection_head(encoder, width, layers, dimensions, init) for width in encoder.widths]
        if layers == 0 and len(set(encoder.widths)) > 1:
            raise TinyctError("maps of different widths need a head, to be compared")

    def forward(
        self, features: Features, batch_stats: BatchStats, batch: list[ImageItem]
    ) -> tuple[Tensor, ...]:
        """Return anchors (N, 1, D) and their targets (N, L, D), alternating. L counts a map's positions."""
        N = len(batch)
        maps = []
        for head, x in zip(self.heads, features):
            z = head(x, batch_stats)
            maps.append(by_view(z.reshape(2 * N, -1, z.shape[-1]), N))
        fine, coarse, whole = maps  # 7 x 7, 5 x 5 and 1 x 1, each in two views

        _, L, D = coarse[0].shape
        compared: list[Tensor] = []
        for view, other in (0, 1), (1, 0):
            chosen = fold([item.key for item in batch], 2 + view) % L  # children 0 and 1 made the views
            part = embedding(coarse[view].reshape(-1, D), ids=np.arange(N) * L + chosen)
            compared += whole[view], coarse[other]  # 1 -> 5
            compared += whole[view], fine[other]  # 1 -> 7
            compared += part.reshape(N, 1, D), coarse[other]  # 5 -> 5
        return tuple(compared)
