"""Instance discrimination (Wu et al. 2018, arXiv:1805.01978), with SimCLR's loss.

Every text is a class of its own. Two views of it, made by changing a few tokens or given by the user
as a pair, must find each other among all 2N views of the batch.

    loss = mean_i -log(exp(s(z_i, z_partner(i)) / t) / sum_{k != i} exp(s(z_i, z_k) / t)),   s the cosine
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.data.examples import Example
from tinyct.losses import nt_xent
from tinyct.objectives.base import Context, Item, Objective, View
from tinyct.objectives.sentence.candidates import duplicates
from tinyct.text.augment import VIEWS, TokenViews


@dataclass(eq=False)
class Instance(Objective):
    """Two views of a text, with tokens masked, deleted, replaced, inserted or swapped; or your own pairs."""

    temperature: float = 0.1
    views: tuple[str, ...] = VIEWS  # each view of a single text takes one of these at random
    rate: float = 0.15  # the share of the tokens that it changes

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.change = TokenViews(self.encoder.tokenizer, self.views, self.rate)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        batch = super().prepare(examples, keys)
        if len(examples[0].texts) > 1:  # a pair is two views already
            return batch
        return [item._replace(views=tuple(map(self.augment, item.views))) for item in batch]

    def augment(self, view: View) -> View:
        return view._replace(ids=self.change(view.ids, view.key, self.tokenize.max_length))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        z1, z2 = embeddings  # (N, D) each
        return nt_xent(z1, z2, self.temperature, groups=duplicates(batch))
