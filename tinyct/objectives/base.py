"""What the trainer asks of an objective: prepare a batch, embed each example, and score the whole."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.noise import fold
from tinyct.models.encoder import Encoder
from tinyct.nn.layers import Init
from tinyct.nn.module import Module
from tinyct.nn.transformer import Batch
from tinyct.text.truncation import Truncation

Example = tuple[str, ...]  # a text, or a text and its positive


class View(NamedTuple):
    """One text as the model will see it."""

    ids: list[int]
    key: int  # all its randomness, dropout included, follows from this
    source: Hashable  # equal for views of equal texts


@dataclass(eq=False)
class Objective(Module):
    """The base makes and embeds two views of each example, so the least that a subclass adds is `loss`.

    Dataclass fields are its settings. Tensors kept on it are checkpointed, and trained if they require_grad.
    """

    takes_pairs: ClassVar[bool] = True
    max_length: ClassVar[int] = 128  # unless the user gives another

    def setup(self, encoder: Encoder, tokenize: Truncation, init: Init) -> None:
        """Called once before training: build heads here, with `init` for their starting weights."""
        self.encoder, self.tokenize = encoder, tokenize
        self.prompt, self.prompt_length = encoder.resolve_prompt(None)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Any]:
        """On the host, one item for each example. Its key must be its only source of randomness."""
        batch = []
        for example, (first, second) in zip(examples, fold(keys[:, None], np.arange(2)).tolist()):
            ids = [self.tokenize(self.prompt + text) for text in example]
            batch.append((View(ids[0], first, tuple(ids[0])), View(ids[-1], second, tuple(ids[-1]))))
        return batch

    def embed(self, batch: list[Any]) -> tuple[Tensor, ...]:
        """Tensors with a row for each item. No row may depend on another item, so a batch can be split."""
        views = [view for column in zip(*batch) for view in column]  # all first views, then all second views
        packed = Batch.pack([view.ids for view in views], [view.key for view in views])
        vectors = self.encoder.embed(packed, self.prompt_length)
        return tuple(vectors[start : start + len(batch)] for start in range(0, len(views), len(batch)))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        """A scalar, from the whole batch at once."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(embeddings, batch)")

    def after_step(self, step: int) -> None:
        """Called after each update, for what follows the weights: a queue, a target network."""


def duplicates(batch: list[tuple[View, ...]]) -> np.ndarray:
    """A label for each item, equal where items are linked by a shared text: they are no negatives."""
    leader = list(range(len(batch)))

    def find(n: int) -> int:
        while leader[n] != n:
            leader[n] = n = leader[leader[n]]
        return n

    first_seen: dict[Hashable, int] = {}
    for n, views in enumerate(batch):
        for view in views:
            leader[find(n)] = find(first_seen.setdefault(view.source, n))
    return np.array([find(n) for n in range(len(batch))])
