"""ConSERT (Yan et al. 2021, arXiv:2105.11741).

The two views of a sentence have the same tokens, and are spoiled just after the embedding layer: positions
are shuffled, or whole tokens, whole features or single values are zeroed. The loss is NT-Xent on the mean
of the last layer, and the trained model's vector is the mean of the last two.
"""

from dataclasses import dataclass, replace

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError
from tinyct.models.families import TRANSFORMER
from tinyct.nn.batch import Batch, join
from tinyct.objectives.base import Context, Defaults, View
from tinyct.objectives.two_views import TwoViews

AUGMENTATIONS = "shuffle", "token_cutoff", "feature_cutoff", "dropout", "none"


@dataclass(eq=False)
class ConSERT(TwoViews):
    """Two views of a sentence, by shuffling, cutting or dropping its embeddings; needs only plain text."""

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

    def encode(self, views: list[View]) -> Tensor:
        return self.encoder.embed(self.augment(views), self.prompt_length, self.pooling)

    def augment(self, views: list[View]) -> Batch:
        """`views` is all first views, then all second views, and so on."""
        width, positions, masks = self.encoder.transformer.config.token_width, [], []
        count = len(views) // (1 + (self.positives or 1))
        for n, view in enumerate(views):
            name, L = self.views[n // count % len(self.views)], len(view.ids)
            rng, kept = np.random.default_rng(view.key), np.ones((L, width), bool)
            if name == "token_cutoff":
                kept[rng.permutation(L)[: int(self.token_rate * L)]] = False
            elif name == "feature_cutoff":
                kept[:, rng.permutation(width)[: int(self.feature_rate * width)]] = False
            elif name == "dropout":  # with no rescaling of what is left
                kept = rng.random((L, width)) >= self.dropout_rate
            positions.append(rng.permutation(L) if name == "shuffle" else np.arange(L))  # the tokens stay put
            masks.append(kept)
        keys = [view.key for view in views] if self.encoder_dropout else None
        batch = Batch.pack([view.ids for view in views], keys)
        return batch._replace(positions=join(positions), embedding_mask=np.concatenate(masks))
