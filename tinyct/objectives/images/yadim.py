"""YADIM (Falcon and Cho 2020, arXiv:2009.00104).

Take AMDIM's two views and its encoder, and cut each view into patches as CPC does. With augmentation that
strong, the simplest extraction will do: the mean of one view's patches against the other's.

    z = g(mean_p f(patch_p));   loss = (InfoNCE(z, z') + InfoNCE(z', z)) / 2,   on bounded dot products

The mean over the patches is our choice, and makes this close to SimCLR on a bag of patches.
"""

from dataclasses import dataclass

from tinyct.autograd import Tensor
from tinyct.objectives.base import Context, by_view
from tinyct.objectives.images.amdim import summed_bounded_nce
from tinyct.objectives.images.base import ImageItem, ImageObjective, duplicate_images, projection_head


@dataclass(eq=False)
class YADIM(ImageObjective):
    """Two views, each cut into patches, must find each other; needs only images."""

    head: int = 2  # layers of g
    dimensions: int = 128  # of z

    network = "multiscale"
    defaults = ImageObjective.defaults._replace(epochs=10)

    def patches_across(self) -> int:
        return 2

    def setup(self, context: Context) -> None:
        super().setup(context)
        width = self.encoder.widths[-1]
        self.projection = projection_head(self.encoder, width, self.head, self.dimensions, context.init)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        h = self.encoder.features(self.views(batch, 2), self.batch_stats).h  # (2N, C): the patches' mean
        z = self.projection(h, self.batch_stats)
        z1, z2 = by_view(z.reshape(len(z), 1, -1), len(batch))  # (N, 1, D): AMDIM's shape, with one position
        return z1, z2, z2, z1  # anchors and their targets, in both directions

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        return summed_bounded_nce(embeddings, duplicate_images(batch)) * 0.5
