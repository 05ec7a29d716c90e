"""Instance discrimination (Wu et al. 2018, arXiv:1805.01978), with SimCLR's loss.

Every text is a class of its own. Two views of it, made by changing a few tokens or given by the user
as a pair, must find each other among all 2N views of the batch.

    loss = mean_i -log(exp(s(z_i, z_partner(i)) / t) / sum_{k != i} exp(s(z_i, z_k) / t)),   s the cosine
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.losses import nt_xent
from tinyct.models.encoder import Encoder
from tinyct.nn.layers import Init
from tinyct.objectives.base import Example, Objective, duplicates
from tinyct.text.truncation import Truncation
from tinyct.text.views import VIEWS, TokenViews


@dataclass(eq=False)
class Instance(Objective):
    """Two views of a text, with tokens masked, deleted, replaced, inserted or swapped; or your own pairs."""

    temperature: float = 0.1
    views: tuple[str, ...] = VIEWS  # each view of a single text takes one of these at random
    rate: float = 0.15

    def setup(self, encoder: Encoder, tokenize: Truncation, init: Init) -> None:
        super().setup(encoder, tokenize, init)
        self.change = TokenViews(encoder.tokenizer, self.views, self.rate)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Any]:
        batch, limit = super().prepare(examples, keys), self.tokenize.max_length
        for n, example in enumerate(examples):
            if len(example) == 1:  # a pair is two views already
                batch[n] = tuple(v._replace(ids=self.change(v.ids, v.key, limit)) for v in batch[n])
        return batch

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        first, second = embeddings
        return nt_xent(first, second, self.temperature, groups=duplicates(batch))
