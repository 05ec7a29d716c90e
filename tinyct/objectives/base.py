"""What the trainer asks of an objective: prepare a batch, embed each example, and score the whole."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.noise import fold
from tinyct.models.families import TEXT_KINDS, TRANSFORMER
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch
from tinyct.nn.layers import Init
from tinyct.nn.module import Module
from tinyct.text.tokenizer import Tokenizer


class Example(NamedTuple):
    """A row of the user's data."""

    texts: tuple[str, ...]
    label: Any = None  # a class's name, or a score


class View(NamedTuple):
    """One text as the model will see it."""

    ids: list[int]
    key: int  # all its randomness, dropout included, follows from this
    source: Hashable  # equal for views of equal texts
    chunks: Sequence[
        tuple[list[int], list[int]]
    ] = ()  # for a classifier, ids and segments, in place of `ids`


class Item(NamedTuple):
    """An example, prepared."""

    views: tuple[View, ...]
    label: Any = None


@dataclass(frozen=True)
class Context:
    """What an objective is set up with."""

    encoder: Any
    tokenize: Any  # a Truncation: text -> ids, cut to the run's max_length. None for images.
    init: Init  # the starting weights of new layers
    examples: Sequence[Any]
    corpus: Any = None  # that they are windows of, in pretraining


class Defaults(NamedTuple):
    """For what the user leaves open. The length and the rate are those from a checkpoint."""

    batch_size: int = 64
    max_length: int = 128
    lr: float = 3e-5
    epochs: int = 1
    weight_decay: float = 0.0
    warmup: float = 0.1  # from scratch; from a checkpoint there is none
    decay: bool = True  # of the learning rate
    vocab_size: int = 8000
    save_every: int = 500
    chunk_size: int | None = None  # if examples are so large that the device's usual number is too many


@dataclass(eq=False)
class Objective(Module):
    """The base makes and embeds a view of each text, or two of a lone one. A subclass need only add `loss`.

    Dataclass fields are its settings. Tensors kept on it are checkpointed, and trained if they require_grad.
    """

    layouts: ClassVar[tuple[str, ...]] = ("text", "pair")  # the rows that it takes: see io/layouts.py
    defaults: ClassVar[Defaults] = Defaults()
    in_batch_negatives: ClassVar[bool] = True  # whether a batch's examples are each other's negatives
    splits: ClassVar[bool] = True  # whether a batch may be embedded in parts
    kinds: ClassVar[tuple[str, ...]] = TEXT_KINDS  # of model that it can train
    has_own_update: ClassVar[bool] = False  # whether its `descend` takes the place of AdamW

    def accepts(self) -> tuple[str, ...]:
        return self.layouts

    def get_defaults(self) -> Defaults:
        """Its defaults, given its settings."""
        return self.defaults

    def default_lr(self, scratch: bool) -> float:
        """Only a trained Transformer needs a gentle rate."""
        is_trained = not scratch and self.encoder.kind == TRANSFORMER
        return self.get_defaults().lr if is_trained else 0.128 / self.encoder.transformer.config.width

    def new_model(self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int) -> Any:
        """What it trains from scratch."""
        return new_encoder(Tokenizer.train(texts, vocab_size), size, length, seed)

    def setup(self, context: Context) -> None:
        """Called once before training: build any layers here."""
        self.encoder: TextEncoder = context.encoder
        self.tokenize = context.tokenize
        self.prompt, self.prompt_length = self.encoder.resolve_prompt(None)

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Any]:
        """On the host, one item for each example. Its key must be its only source of randomness."""
        count, batch = self.view_count(examples[0]), []
        for (texts, label), own in zip(examples, fold(keys[:, None], np.arange(count)).tolist()):
            ids = [self.tokenize(self.prompt + text) for text in texts]
            ids += ids[-1:] * (count - len(ids))
            batch.append(Item(tuple(View(each, key, tuple(each)) for each, key in zip(ids, own)), label))
        return batch

    def view_count(self, example: Example) -> int:
        return max(len(example.texts), 2)

    def embed(self, batch: list[Any]) -> tuple[Tensor, ...]:
        """Tensors with a row for each item. No row may depend on another item, so a batch can be split."""
        views = [view for column in zip(*(item.views for item in batch)) for view in column]
        vectors = self.encode(views)  # all first views, then all second views
        return tuple(vectors[start : start + len(batch)] for start in range(0, len(views), len(batch)))

    def encode(self, views: list[View]) -> Tensor:
        packed = Batch.pack([view.ids for view in views], [view.key for view in views])
        return self.encoder.embed(packed, self.prompt_length)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        """A scalar, from the whole batch at once."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(embeddings, batch)")

    def descend(self, batch: list[Any], lr: float) -> float:
        """Update the weights, and return the loss."""
        raise NotImplementedError

    def before_epoch(self, examples: Iterable[Any]) -> None:
        """Called with the examples that the coming epoch will use."""

    def at_step(self, step: int, steps: int) -> None:
        """Called before a batch is prepared, with how many of the run's steps are done."""

    def after_step(self, step: int) -> None:
        """Called after each update, for what follows the weights: a queue, a target network."""
