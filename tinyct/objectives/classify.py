"""Fine-tuning for classification (Devlin et al. 2018, arXiv:1810.04805), with R-Drop (arXiv:2106.14448).

A text, or two joined into one sequence, goes through the Transformer, and a head reads the [CLS] state.

    loss = CE(W2 tanh(W1 h_CLS), label)

R-Drop runs each example twice, under different dropout, and also asks the two predictions to agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import cross_entropy
from tinyct.autograd.noise import fold
from tinyct.losses import r_drop
from tinyct.nn.batch import Batch
from tinyct.objectives.base import Context, Defaults, Example, Item, Objective, View
from tinyct.objectives.labels import classes


@dataclass(eq=False)
class Classify(Objective):
    """Learn to label a text or a pair, for `tinyct predict`; needs labelled texts or pairs."""

    r_drop: float = 0.0  # the weight of the agreement, R-Drop's alpha; 0 for one plain pass

    layouts = ("labelled text", "labelled pair")
    defaults = Defaults(batch_size=32, epochs=3)
    contrasts = False

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.classes, old = classes(context.examples), self.encoder.heads.get("classifier")
        if old and set(self.classes) <= set(old.labels):  # it goes on learning
            self.classes = {name: n for n, name in enumerate(old.labels)}
        else:
            self.encoder.heads.pop("classifier", None)
        self.head = self.encoder.head("classifier", context.init, labels=self.classes)
        self.head.facts = {"tinyct_texts": len(context.examples[0].texts), "problem_type": None}

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        batch, passes = [], np.arange(2 if self.r_drop else 1)
        for (texts, label), own in zip(examples, fold(keys[:, None], passes).tolist()):
            ids, segments = self.tokenize.joined(texts)
            batch.append(Item(tuple(View(ids, key, None, segments) for key in own), self.classes[label]))
        return batch

    def encode(self, views: list[View]) -> Tensor:
        ids, keys, _, segments = zip(*views)
        return self.encoder.classify(Batch.pack(ids, keys, segments))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        targets = np.array([item.label for item in batch])
        if self.r_drop:
            return r_drop(embeddings[0], embeddings[1], targets, self.r_drop)
        return cross_entropy(embeddings[0], targets=targets)
