"""SimCSE (Gao, Yao and Chen 2021, arXiv:2104.08821), unsupervised.

Encode each sentence twice, and let dropout be the only difference. Each must pick its own second
encoding out of the batch, which spreads the vectors over the sphere while keeping like with like.

    loss = mean_i -log(exp(s(h_i, h'_i) / t) / sum_j exp(s(h_i, h'_j) / t)),   s the cosine
"""

from dataclasses import dataclass
from typing import Any

from tinyct.autograd import Tensor
from tinyct.losses import info_nce
from tinyct.models.encoder import Encoder
from tinyct.models.pooling import Dense
from tinyct.nn.layers import Init, Linear
from tinyct.objectives.base import Objective, duplicates
from tinyct.text.truncation import Truncation


@dataclass(eq=False)
class SimCSE(Objective):
    """Two dropout masks make two views of a sentence; needs only plain text."""

    temperature: float = 0.05
    head: bool | None = None  # Linear-tanh, in training only; by default, when the vector is a bare [CLS]

    takes_pairs = False
    max_length = 32

    def setup(self, encoder: Encoder, tokenize: Truncation, init: Init) -> None:
        super().setup(encoder, tokenize, init)
        width, bare = encoder.get_sentence_embedding_dimension(), not encoder.layers
        wanted = bare and encoder.pooling.modes == ("cls",) if self.head is None else self.head
        self.projection = Dense(Linear(width, width, init=init), "Tanh") if wanted else None

    def embed(self, batch: list[Any]) -> tuple[Tensor, ...]:
        views = super().embed(batch)
        return tuple(map(self.projection, views)) if self.projection else views

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        first, second = embeddings
        return info_nce(first, second, self.temperature, groups=duplicates(batch))
