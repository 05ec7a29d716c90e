"""ConSERT (Yan et al. 2021, arXiv:2105.11741).

The two views of a sentence have the same tokens, and are corrupted just after the embedding layer: positions
are shuffled, or whole tokens, whole features or single values are zeroed. In training, r is the mean of the
last layer; the trained model's vector is the mean of the last two.

    loss = mean_i -log(exp(cos(r_i, r_i') / t) / sum_{k != i} exp(cos(r_i, r_k) / t)),   over all 2N views
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError
from tinyct.losses import nt_xent
from tinyct.models.checkpoints.families import TRANSFORMER
from tinyct.nn.batch import Batch, join
from tinyct.objectives import base
from tinyct.objectives.base import Context, Defaults, Description, Item, Objective, View
from tinyct.objectives.sentence.candidates import duplicates

AUGMENTATIONS = "shuffle", "token_cutoff", "feature_cutoff", "dropout", "none"


@dataclass(eq=False)
class ConSERT(Objective):
    """Two views of a sentence, by shuffling, cutting or dropping its embeddings; needs only plain text."""

    temperature: float = 0.1
    views: tuple[str, ...] = ("feature_cutoff", "shuffle")  # how the first is made, and how the second
    token_rate: float = 0.15
    feature_rate: float = 0.2
    dropout_rate: float = 0.2
    encoder_dropout: bool = False
    last_layers: int = 2

    layouts = ("text",)
    defaults = Defaults(batch_size=96, max_length=64)
    kinds = (TRANSFORMER,)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.views = tuple(name.replace("-", "_") for name in self.views)
        if len(self.views) not in (1, 2) or not set(self.views) <= set(AUGMENTATIONS):
            raise TinyctError(
                f"views takes one or two of {', '.join(AUGMENTATIONS)}, not {','.join(self.views)!r}"
            )
        if not all(0 <= rate < 1 for rate in (self.token_rate, self.feature_rate, self.dropout_rate)):
            raise TinyctError("token_rate, feature_rate and dropout_rate are at least 0 and below 1")
        if not 1 <= self.last_layers <= self.encoder.transformer.config.layers:
            raise TinyctError(f"last_layers is from 1 to the number of layers, not {self.last_layers}")
        self.pooling = replace(self.encoder.pooling, last_layers=(1.0,))
        self.encoder.pooling = replace(self.pooling, last_layers=(1.0,) * self.last_layers)

    def embed(self, batch: list[Item]) -> tuple[Tensor, ...]:
        r = self.encoder.embed(self.augment(batch), self.prompt_length, self.pooling)  # (2N, D)
        return base.by_view(r, len(batch))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        r1, r2 = embeddings
        return nt_xent(r1, r2, self.temperature, groups=duplicates(batch))

    def augment(self, batch: list[Item]) -> Batch:
        positions = []
        masks = []
        for n, view in enumerate(base.all_views(batch)):
            name = self.views[n // len(batch) % len(self.views)]
            view_positions, mask = self.corrupt(view, name)
            positions.append(view_positions)
            masks.append(mask)
        tokens = base.pack_views(batch)._replace(
            positions=join(positions), embedding_mask=np.concatenate(masks)
        )
        return tokens if self.encoder_dropout else tokens._replace(keys=None)

    def corrupt(self, view: View, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions (L,) of a view's tokens, and a mask (L, C) that is false at zeroed values."""
        rng = np.random.default_rng(view.key)
        L = len(view.ids)
        C = self.encoder.transformer.config.token_width
        positions = np.arange(L)
        mask = np.ones((L, C), bool)
        if name == "shuffle":  # the tokens stay put
            positions = rng.permutation(L)
        elif name == "token_cutoff":
            mask[rng.permutation(L)[: int(self.token_rate * L)]] = False
        elif name == "feature_cutoff":
            mask[:, rng.permutation(C)[: int(self.feature_rate * C)]] = False
        elif name == "dropout":  # with no rescaling of what is left
            mask = rng.random((L, C)) >= self.dropout_rate
        return positions, mask

    def describe_views(self, item: Item) -> Description:
        batch: Any = self.augment([item])
        for n, rows in enumerate(np.split(np.arange(len(batch.ids)), batch.offsets[1:-1]), 1):
            yield f"positions {n}", " ".join(map(str, batch.positions[rows]))
            yield f"zeroed {n}", f"{1 - batch.embedding_mask[rows].mean():.0%} of the embeddings' values"
