"""Representation similarity (Hadsell, Chopra and LeCun 2006).

Similar pairs are pulled together as by a spring. Dissimilar ones are pushed apart, until a margin.

    loss = (y d² + (1 - y) max(0, margin - d)²) / 2,   d between unit vectors, y 1 if similar and 0 if not
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.losses import pair_margin
from tinyct.losses.pairs import vectors
from tinyct.objectives.base import Context, Item, Objective
from tinyct.objectives.labels import score_range


@dataclass(eq=False)
class Similarity(Objective):
    """Pull similar pairs together and push the others apart; needs pairs labelled 1 or 0, or scored."""

    margin: float = 1.0

    layouts = ("scored pair",)
    in_batch_negatives = False

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.range = score_range(context.examples)

    def compares_vectors(self) -> bool:
        return True

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        a, b = vectors(*embeddings)
        y = np.interp([item.label for item in batch], self.range, (0, 1))
        return pair_margin(a, b, y, self.margin)
