"""SimCLR (Chen et al. 2020, arXiv:2002.05709).

Crop and recolour an image twice. Each of the 2N views must pick its partner from the rest. They are compared
after a projection head g, which soaks up what the task throws away; the vector to keep is h, before it.

    z = g(h);   loss = mean_i -log(exp(cos(z_i, z_i') / t) / sum_{k != i} exp(cos(z_i, z_k) / t))
"""

from dataclasses import dataclass

from tinyct.autograd import Tensor
from tinyct.losses import nt_xent
from tinyct.objectives.base import Context, by_view
from tinyct.objectives.images.base import ImageItem, ImageObjective, duplicate_images, projection_head


@dataclass(eq=False)
class SimCLR(ImageObjective):
    """Two random crops of an image must find each other in the batch; needs only images."""

    temperature: float = 0.2
    head: int = 2  # layers of g
    dimensions: int = 128  # of z

    def setup(self, context: Context) -> None:
        super().setup(context)
        width = self.encoder.widths[-1]
        self.projection = projection_head(self.encoder, width, self.head, self.dimensions, context.init)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        x = self.views(batch, 2)  # (2N, 3, S, S): all first views, then all second views
        h = self.encoder.features(x, self.batch_stats).h  # (2N, C)
        z = self.projection(h, self.batch_stats)  # (2N, D)
        return by_view(z, len(batch))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        z1, z2 = embeddings
        return nt_xent(z1, z2, self.temperature, groups=duplicate_images(batch))
