"""SimCSE (Gao, Yao and Chen 2021, arXiv:2104.08821).

Encode each sentence twice, with dropout as the only difference. Each must pick its own second encoding out
of the batch. With supervision, h+ is an entailment, and contradictions join the sum as hard negatives.

    loss = mean_i -log(exp(cos(h_i, h+_i) / t) / sum_j exp(cos(h_i, h+_j) / t))

The paper takes [CLS] and its best checkpoint. Here those are `--pooling cls` and `--keep best`, not defaults.
"""

from dataclasses import dataclass

from tinyct.autograd import Tensor
from tinyct.losses import info_nce
from tinyct.models.pooling import Dense
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context, Defaults, Item, Objective, by_view, embed_views, pack_views
from tinyct.objectives.sentence.candidates import by_role, candidate_arguments, duplicates


@dataclass(eq=False)
class SimCSE(Objective):
    """Two dropout masks make two views of a sentence; needs only plain text."""

    temperature: float = 0.05
    head: bool | None = None  # Linear-tanh, in training only

    layouts = ("text",)
    defaults = Defaults(max_length=32)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.warn_without_dropout("SimCSE's two views")
        self.projection = new_head(context, self.head, self.encoder.get_sentence_embedding_dimension())

    def embed(self, batch: list[Item]) -> tuple[Tensor, ...]:
        # An item's two views have the same tokens. Their keys, and so their dropout masks, differ.
        tokens = pack_views(batch)
        h = self.encoder.embed(tokens, self.prompt_length)  # (2N, D)
        if self.projection is not None:
            h = self.projection(h)
        return by_view(h, len(batch))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        h, h_plus = embeddings  # (N, D) each
        return info_nce(h, h_plus, self.temperature, groups=duplicates(batch))

    def compares_vectors(self) -> bool:
        return self.projection is None


@dataclass(eq=False)
class SupervisedSimCSE(Objective):
    """A text must pick its positive from all positives and hard negatives; needs pairs or triplets."""

    temperature: float = 0.05
    head: bool | None = None  # here it stays in the model
    negative_weight: float = 1.0  # of a row's own hard negative

    layouts = ("pair", "triplet", "candidates")
    defaults = Defaults(batch_size=512, max_length=32, lr=5e-5, epochs=3)

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not any(isinstance(layer, Dense) for layer in self.encoder.layers):
            head = new_head(context, self.head, self.encoder.full_width())
            if head is not None:
                self.encoder.layers.insert(0, head)

    def embed(self, batch: list[Item]) -> tuple[Tensor, ...]:
        anchors, positives, negatives = by_role(batch)  # a row may have several positives, and any negatives
        h = embed_views(self.encoder, anchors + positives + negatives)
        N, P = len(anchors), len(positives)
        return h[:N], h[N : N + P], h[N + P :]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        h, h_plus, h_minus = embeddings
        candidates = candidate_arguments(h_minus, batch)  # the hard negatives, and whose each vector is
        return info_nce(h, h_plus, self.temperature, negative_weight=self.negative_weight, **candidates)


def new_head(context: Context, wanted: bool | None, width: int) -> Dense | None:
    encoder = context.encoder
    if wanted is None:  # the paper puts it on a bare [CLS]
        wanted = encoder.pooling.modes == ("cls",) and not encoder.layers
    return Dense(Linear(width, width, init=context.init), "Tanh") if wanted else None
