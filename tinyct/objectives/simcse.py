"""SimCSE (Gao, Yao and Chen 2021, arXiv:2104.08821).

Encode each sentence twice, and let dropout be the only difference. Each must pick its own second
encoding out of the batch, which spreads the vectors over the sphere while keeping like with like.

    loss = mean_i -log(exp(s(h_i, h'_i) / t) / sum_j exp(s(h_i, h'_j) / t)),   s the cosine

With supervision, h' is a sentence that follows from the first, and those that contradict join the sum.
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError
from tinyct.losses import info_nce
from tinyct.models.pooling import Dense
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context, Defaults, Example, Item, View
from tinyct.objectives.labels import duplicates
from tinyct.objectives.two_views import TwoViews


@dataclass(eq=False)
class SimCSE(TwoViews):
    """Two dropout masks make two views of a sentence; needs only plain text."""

    loss_: str = "info_nce"
    head: bool | None = None  # Linear-tanh, in training only; by default, when the vector is a bare [CLS]

    layouts = ("text",)
    defaults = Defaults(max_length=32)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.projection = new_head(context, self.head)

    def encode(self, views: list[View]) -> Tensor:
        vectors = super().encode(views)
        return self.projection(vectors) if self.projection else vectors


@dataclass(eq=False)
class SupervisedSimCSE(TwoViews):
    """A text must pick its positive from all positives and hard negatives; needs pairs or triplets."""

    loss_: str = "info_nce"
    head: bool | None = None  # as above, but it stays in the model
    negative_weight: float = 1.0  # of a row's own hard negative

    layouts = ("pair", "triplet")
    defaults = Defaults(batch_size=512, max_length=32, lr=5e-5, epochs=3)

    def setup(self, context: Context) -> None:
        super().setup(context)
        layers = self.encoder.layers
        if not any(isinstance(layer, Dense) for layer in layers) and (head := new_head(context, self.head)):
            layers.insert(0, head)

    def view_count(self, example: Example) -> int:
        if len(example.texts) == 3 and self.chosen()[0] is not info_nce:
            raise TinyctError("only the loss info_nce takes hard negatives: choose two columns with --column")
        return max(super().view_count(example), len(example.texts))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        loss, settings = self.chosen()
        if len(embeddings) == 2 or loss is not info_nce:
            return super().loss(embeddings, batch)
        # One row's hard negative may be another's anchor or positive, and is then no negative for that one.
        groups, (anchors, positives, negatives) = duplicates(batch), embeddings
        group_of = {view.source: group for item, group in zip(batch, groups) for view in item.views[:2]}
        groups = np.append(groups, [group_of.get(item.views[2].source, -1) for item in batch])
        settings |= {"negatives": negatives, "negative_weight": self.negative_weight}
        return info_nce(anchors, positives, groups=groups, **settings)


def new_head(context: Context, wanted: bool | None) -> Dense | None:
    encoder = context.encoder
    wanted = not encoder.layers and encoder.pooling.modes == ("cls",) if wanted is None else wanted
    width = encoder.get_sentence_embedding_dimension()
    return Dense(Linear(width, width, init=context.init), "Tanh") if wanted else None
