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
from tinyct.data.examples import Example
from tinyct.errors import TinyctError
from tinyct.losses.pairs import dots
from tinyct.objectives.base import Context, Item
from tinyct.objectives.sentence.instance import Instance
from tinyct.tasks.analysis.kmeans import assign


@dataclass(eq=False)
class Clustering(Instance):
    """Instance discrimination, and each text is also drawn to its k-means centre; needs only plain text."""

    clusters: int | None = None  # 20, or fewer for a few texts
    weight: float = 1.0

    layouts = ("text",)

    def setup(self, context: Context) -> None:
        super().setup(context)
        texts = dict.fromkeys(example.texts[0] for example in context.examples)
        self.row = {text: n for n, text in enumerate(texts)}
        count = min(20, len(texts) // 2) if self.clusters is None else self.clusters
        if not 1 <= count <= len(texts) or self.weight < 0:
            raise TinyctError(
                f"clusters is from 1 to {len(texts):,}, the number of texts, and weight at least 0"
            )
        self.centres = Tensor(np.zeros((count, self.encoder.get_sentence_embedding_dimension()), np.float32))
        self.assigned = Tensor(np.full(len(texts), -1))  # each text's cluster; -1 until its first epoch

    def before_epoch(self, examples: Iterable[Example]) -> None:
        texts = list(dict.fromkeys(example.texts[0] for example in examples))
        tokenizer = self.encoder.tokenizer
        sequences = (tokenizer.encode(self.prompt + text, self.tokenize.max_length) for text in texts)
        x = np.concatenate(list(self.encoder.embed_sequences(sequences, self.prompt_length, unit=True)))
        clusters = assign(x, min(len(self.centres), len(x)), np.random.default_rng(0))  # k-means
        centres = normalize(sum_by(Tensor(x), ids=clusters, count=len(self.centres))).data
        assigned = np.full(len(self.row), -1)
        assigned[[self.row[text] for text in texts]] = clusters
        self.centres.data = backend.to_device(centres, self.encoder.device)
        self.assigned.data = backend.to_device(assigned, self.encoder.device)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        batch = super().prepare(examples, keys)
        return [item._replace(label=self.row[example.texts[0]]) for item, example in zip(batch, examples)]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        temperature = self.temperature or Instance.temperature  # a swapped loss may have none
        z = normalize(concatenate(*embeddings)) / temperature  # (2N, D)
        cluster = self.assigned.data[np.tile([item.label for item in batch], len(embeddings))]  # (2N,)
        centres = self.centres
        if z.shape[1] < centres.shape[1]:  # in Matryoshka training
            centres = normalize(centres[:, : z.shape[1]])
        cross_entropies = logsumexp(z @ centres.T) - dots(z, centres[cluster])
        to_centres = (cross_entropies * (cluster >= 0)).mean()
        return super().loss(embeddings, batch) + self.weight * to_centres

    def describe_target(self, item: Item) -> str:
        return "the other input among the batch's, and the centre of the text's cluster"
