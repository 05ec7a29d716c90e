"""BYOL (Grill et al. 2020, arXiv:2006.07733).

From one view, predict what a slow average of the network makes of the other. There are no negatives: it is
the predictor, and a target that takes no gradient, that keep all images from one vector.

    loss = 2 - 2 cos(predict(z_1), target_2) + the same with the views swapped
"""

import math
from dataclasses import dataclass

from tinyct.autograd import Tensor
from tinyct.autograd.layers import normalize
from tinyct.errors import check_count
from tinyct.losses.pairs import dots
from tinyct.nn.convolution import ProjectionHead
from tinyct.objectives.base import Context, by_view
from tinyct.objectives.images.base import ImageItem, ImageObjective, check_dimensions
from tinyct.objectives.images.momentum import Projected, Target, momentum_for


@dataclass(eq=False)
class BYOL(ImageObjective):
    """One view must predict a slow copy's vector of another, with no negatives; needs only images."""

    dimensions: int = 256  # of z
    hidden: int | None = None  # twice the width of h, which for ResNet-50 is the paper's 4,096
    momentum: float | None = None  # at the start; it rises to 1

    def setup(self, context: Context) -> None:
        super().setup(context)
        width = self.encoder.widths[-1]
        hidden = check_count("hidden", 2 * width if self.hidden is None else self.hidden, 1)
        D = check_dimensions(self.dimensions)
        norm = self.encoder.config.norm
        self.online = Projected(self.encoder, ProjectionHead([width, hidden, D], context.init, norm))
        self.predictor = ProjectionHead([D, hidden, D], context.init, norm)
        self.target = Target(self.online)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        x = self.views(batch, 2)
        z = self.online(x, self.batch_stats)  # (2N, D)
        predictions = self.predictor(z, self.batch_stats)
        return by_view(predictions, len(batch)) + by_view(self.target(x), len(batch))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        p1, p2, t1, t2 = map(normalize, embeddings)
        return (4 - 2 * dots(p1, t2.detach()) - 2 * dots(p2, t1.detach())).mean()

    def at_step(self, step: int, steps: int) -> None:
        start = momentum_for(self.momentum, 0.996, steps)
        self.m = 1 - (1 - start) * (1 + math.cos(math.pi * step / max(steps, 1))) / 2

    def after_step(self, step: int) -> None:
        super().after_step(step)
        self.target.update_ema(self.online, self.m)
