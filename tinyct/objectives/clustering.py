"""Prototypical contrastive learning, simplified (Li et al. 2020, arXiv:2005.04966).

Before each epoch, k-means groups the texts. Each must then find its other view, as in instance
discrimination, and also its own cluster's centre, which keeps together what the first term would scatter.

    loss = NT-Xent + weight * CE(s(z, centres) / t, cluster),   s the cosine
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, logsumexp
from tinyct.autograd.layers import normalize, sum_by
from tinyct.errors import TinyctError
from tinyct.losses.pairs import dots
from tinyct.models.text_encoder import embed_all
from tinyct.nn.kmeans import assign
from tinyct.objectives.base import Context, Example, Item
from tinyct.objectives.instance import Instance


@dataclass(eq=False)
class Clustering(Instance):
    """Instance discrimination, and each text is also drawn to its k-means centre; needs only plain text."""

    clusters: int | None = None  # 20, or fewer for a few texts
    weight: float = 1.0

    layouts = ("text",)

    def accepts(self) -> tuple[str, ...]:
        if super().accepts() != self.layouts:
            raise TinyctError("clustering finds its own classes, so it cannot take the supervised loss")
        return self.layouts

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.row = {text: n for n, text in enumerate(dict.fromkeys(e.texts[0] for e in context.examples))}
        count = min(20, len(self.row) // 2) if self.clusters is None else self.clusters
        if not 1 <= count <= len(self.row) or self.weight < 0:
            raise TinyctError(
                f"clusters is from 1 to {len(self.row):,}, the number of texts, and weight at least 0"
            )
        self.centres = Tensor(np.zeros((count, self.encoder.get_sentence_embedding_dimension()), np.float32))
        self.assigned = Tensor(np.full(len(self.row), -1))  # until a text's first epoch

    def before_epoch(self, examples: Iterable[Example]) -> None:
        texts, count = list(dict.fromkeys(example.texts[0] for example in examples)), len(self.centres)
        sequences = (
            self.encoder.tokenizer.encode(self.prompt + text, self.tokenize.max_length) for text in texts
        )
        x = np.concatenate([*embed_all(self.encoder, sequences, self.prompt_length, unit=True)])
        found, assigned = assign(x, min(count, len(x)), np.random.default_rng(0)), np.full(len(self.row), -1)
        assigned[[self.row[text] for text in texts]] = found
        centres = normalize(sum_by(Tensor(x), ids=found, count=count)).data
        self.centres.data = backend.to_device(centres, self.encoder.device)
        self.assigned.data = backend.to_device(assigned, self.encoder.device)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        batch = super().prepare(examples, keys)
        return [item._replace(label=self.row[example.texts[0]]) for item, example in zip(batch, examples)]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        z = normalize(concatenate(*embeddings)) / (self.temperature or 0.1)
        cluster = self.assigned.data[np.tile([item.label for item in batch], len(embeddings))]
        errors = (logsumexp(z @ self.centres.T) - dots(z, self.centres[cluster])) * (cluster >= 0)
        return super().loss(embeddings, batch) + self.weight * errors.mean()
