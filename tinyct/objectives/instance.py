"""Instance discrimination (Wu et al. 2018, arXiv:1805.01978), with SimCLR's loss.

Every text is a class of its own. Two views of it, made by changing a few tokens or given by the user
as a pair, must find each other among all 2N views of the batch.

    loss = mean_i -log(exp(s(z_i, z_partner(i)) / t) / sum_{k != i} exp(s(z_i, z_k) / t)),   s the cosine
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinyct.objectives.base import Context, Example, Item
from tinyct.objectives.two_views import TwoViews
from tinyct.text.views import VIEWS, TokenViews


@dataclass(eq=False)
class Instance(TwoViews):
    """Two views of a text, with tokens masked, deleted, replaced, inserted or swapped; or your own pairs."""

    views: tuple[str, ...] = VIEWS  # each view of a single text takes one of these at random
    rate: float = 0.15

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.change = TokenViews(self.encoder.tokenizer, self.views, self.rate)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        batch, limit = super().prepare(examples, keys), self.tokenize.max_length
        if len(examples[0].texts) > 1:  # a pair is two views already
            return batch
        return [
            Item(tuple(view._replace(ids=self.change(view.ids, view.key, limit)) for view in views), label)
            for views, label in batch
        ]
