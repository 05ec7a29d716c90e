"""Contrastive predictive coding (van den Oord, Li and Vinyals 2018, arXiv:1807.03748).

Encode overlapping patches one by one, and sum up those at and above each place. That context must pick
the patch k rows further down out of all the batch's patches.

    loss = mean_k InfoNCE(W_k c_ij, z_(i+k)j),   on dot products, for k from 2 to 5

The paper's context, a PixelCNN, sees all the rows above. Ours has two layers, and sees three rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import relu
from tinyct.autograd.noise import fold
from tinyct.backend import array_module
from tinyct.errors import TinyctError
from tinyct.losses import info_nce
from tinyct.models.images.encoder import Features, ImageEncoder
from tinyct.nn.convolution import BatchStats, Convolution
from tinyct.nn.layers import Init, Linear
from tinyct.nn.module import Module
from tinyct.objectives.base import Context
from tinyct.objectives.images.base import ImageItem, ImageObjective, duplicate_images, projection_head
from tinyct.vision.augment import DRAWS, crop, luma
from tinyct.vision.geometry import patches

PATCHES_ACROSS = 4  # half overlapping, they make a grid of 7 x 7
NEAREST, FURTHEST = 2, 5  # k. The very next row shares pixels with the context.
PATCH_AREA = 0.75  # the least that a patch's own crop keeps
PATCH_SHIFT = 0.2  # the most that its brightness moves


@dataclass(eq=False)
class CPC(ImageObjective):
    """The top of an image must predict the patches below it; needs only images."""

    augment: tuple[Any, ...] = ("flip", "jitter", "grey")
    head: int = 1  # layers between a patch's features and z
    dimensions: int = 64  # of z

    defaults = ImageObjective.defaults._replace(batch_size=64, epochs=10)

    def patches_across(self) -> int:
        return PATCHES_ACROSS

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.extract = ContextPredictor(self.encoder, self.head, self.dimensions, context.init)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        return self.extract(patch_features(self, batch), self.batch_stats)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        images = duplicate_images(batch)
        terms = []
        for predicted, z in zip(embeddings[::2], embeddings[1::2]):  # for each k
            _, L, D = z.shape
            predicted = predicted.reshape(-1, D)  # (N * L, D)
            z = z.reshape(-1, D)
            groups = patch_groups(images, L)
            terms.append(info_nce(predicted, z, self.dimensions**0.5, similarity="dot", groups=groups))
        return sum(terms[1:], terms[0]) * (1 / len(terms))


def patch_features(objective: ImageObjective, batch: list[ImageItem]) -> Features:
    """Encode the patches, grey and each cropped, since colour or lines that run on would give one away.

    Each also gets a brightness of its own, as in CPC's second version (Hénaff et al. 2019).
    """
    encoder = objective.encoder
    x = objective.views(batch, 1)  # (N, 3, S, S)
    xp = array_module(x)
    P = encoder.config.patch
    grid = patches(luma(x).transpose(0, 2, 3, 1), P)  # (N, rows, columns, P, P, 1)
    N, rows, columns = grid.shape[:3]
    image_keys = np.array([item.key for item in batch])
    keys = fold(image_keys[:, None], 1 + np.arange(rows * columns))  # 0 is the view's
    u = fold(keys.reshape(-1, 1), np.arange(DRAWS)) / 2**32  # each patch's own draws
    x = crop(grid.reshape(-1, 1, P, P), u, PATCH_AREA)
    x = x + xp.asarray(PATCH_SHIFT * (2 * u[:, -1] - 1), x.dtype).reshape(-1, 1, 1, 1)
    x = encoder.normalized(x.repeat(3, axis=1))
    return encoder.patch_features(x.reshape(N, rows, columns, P, P, 3), objective.batch_stats)


class ContextPredictor(Module):
    """The context network, and the W_k."""

    def __init__(self, encoder: ImageEncoder, layers: int, dimensions: int, init: Init):
        c = encoder.config
        rows = (c.image_size - c.patch) // (c.patch // 2) + 1 if c.patch else 0
        if rows <= NEAREST:
            raise TinyctError(
                "cpc, and the extraction 'context', need a model that reads at least three rows of patches, "
                "each patch alone: give no --model, or take simclr"
            )
        self.head = projection_head(encoder, encoder.widths[-1], layers, dimensions, init)
        D = dimensions if layers else encoder.widths[-1]
        self.masked = [Convolution(D, D, (2, 3), init, padding=1) for _ in range(2)]
        self.predict = [Linear(D, D, init=init) for _ in range(NEAREST, min(rows, FURTHEST + 1))]

    def forward(self, features: Features, batch_stats: BatchStats) -> tuple[Tensor, ...]:
        """Return for each k the predictions (N, L, D), and the patches (N, L, D) that they predict."""
        z = self.head(features.fine, batch_stats)  # (N, rows, columns, D)
        N, _, _, D = z.shape
        c = self.context(z)
        compared: list[Tensor] = []
        for k, W in enumerate(self.predict, NEAREST):
            compared += W(c[:, :-k]).reshape(N, -1, D), z[:, k:].reshape(N, -1, D)
        return tuple(compared)

    def context(self, z: Tensor) -> Tensor:
        """Apply masked convolutions. With two rows and one row of padding, row i sees rows i - 1 and i."""
        for convolution in self.masked:
            z = z + relu(convolution(z)[:, :-1])
        return z


def patch_groups(images: np.ndarray, L: int) -> np.ndarray:
    """Return groups (N * L,): an image's other patches are negatives, but not the same patch of a copy."""
    return np.add.outer(images * L, np.arange(L)).ravel()
