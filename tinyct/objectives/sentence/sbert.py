"""Sentence-BERT (Reimers and Gurevych 2019, arXiv:1908.10084).

One encoder turns each sentence of a pair or a triplet into a vector on its own, u and v, and the label
may only be predicted from those. So the vectors themselves must come to hold the meaning.

    classify   CE(W [u; v; |u - v|], label)
    regress    (cos(u, v) - score)², with scores from 0 to 1
    triplet    max(0, |a - p| - |a - n| + margin)
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.autograd.layers import cross_entropy
from tinyct.losses import triplet
from tinyct.losses.pairs import dots, vectors
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context, Defaults, Item, Objective
from tinyct.objectives.labels import classes, score_range


class SBERT(Objective):
    defaults = Defaults(batch_size=16, lr=2e-5)
    in_batch_negatives = False

    def compares_vectors(self) -> bool:
        return not isinstance(self, SBERTClassify)


@dataclass(eq=False)
class SBERTClassify(SBERT):
    """Predict a pair's label, such as entailment, from its two vectors; needs labelled pairs."""

    layouts = ("labelled pair",)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.classes = classes(context.examples)
        width = self.encoder.get_sentence_embedding_dimension()
        self.head = Linear(3 * width, len(self.classes), init=context.init)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        u, v = embeddings
        logits = self.head(concatenate(u, v, (u - v).abs(), axis=1))
        return cross_entropy(logits, targets=np.array([self.classes[item.label] for item in batch]))


@dataclass(eq=False)
class SBERTRegress(SBERT):
    """Make a pair's cosine equal its score; needs scored pairs."""

    absolute_error: bool = False

    layouts = ("scored pair",)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.range = score_range(context.examples)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        u, v = vectors(*embeddings)  # of unit length
        error = dots(u, v) - np.interp([item.label for item in batch], self.range, (0, 1))
        return (error.abs() if self.absolute_error else error * error).mean()


@dataclass(eq=False)
class SBERTTriplet(SBERT):
    """Bring an anchor nearer to its positive than to its negative; needs triplets."""

    margin: float = 1.0

    layouts = ("triplet",)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        anchor, positive, negative = embeddings
        return triplet(anchor, positive, negative, self.margin)
