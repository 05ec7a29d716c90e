"""What the trainer asks of an objective: prepare a batch, embed each example, and score the whole."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.noise import fold
from tinyct.backend import to_host
from tinyct.data.examples import Example, RowDataset
from tinyct.errors import warn
from tinyct.models.checkpoints.families import STATIC, TEXT_KINDS, TRANSFORMER
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch
from tinyct.nn.layers import Init
from tinyct.nn.module import Module
from tinyct.objectives.settings import class_for
from tinyct.text.tokenizer import Tokenizer

STATIC_LR = (
    0.16  # of the size of a table's values. It is high, since a row learns only when its token occurs.
)
ROLES = "query", "document"
Description = Iterator[tuple[str, str]]  # lines of `tinyct show`: what each is, and its text


class View(NamedTuple):
    """One text as the model will see it."""

    ids: list[int]
    key: int  # all its randomness, dropout included, follows from this
    source: Hashable  # equal for views of equal texts
    prompt_length: int = 0  # the tokens at its start that pooling may leave out


class Item(NamedTuple):
    """An example, prepared. A batch is a list of them."""

    views: tuple[View, ...]
    label: Any = None  # the example's label


@dataclass(frozen=True)
class Context:
    """What an objective is set up with."""

    encoder: Any  # the model that is trained: a TextEncoder, or an ImageEncoder
    tokenize: Any  # a TruncatingTokenizer: text -> ids, cut to the run's max_length. None for images.
    init: Init  # the starting weights of new layers
    examples: Sequence[Any]  # the whole training split
    corpus: Any = None  # in pretraining, the tokenized corpus; in retrieval, the documents
    scratch: bool = False  # whether the encoder is new
    widths: tuple[int, ...] = ()  # of Matryoshka training
    progress: bool = False


class Defaults(NamedTuple):
    """The values of the options that the user leaves open. `max_length` and `lr` are for fine-tuning."""

    batch_size: int = 64
    max_length: int = 128
    lr: float = 3e-5
    epochs: int = 1
    weight_decay: float = 0.0
    warmup: float = 0.1  # from scratch; from a checkpoint there is none
    decay: bool = True  # of the learning rate
    vocab_size: int = 8000
    save_every: int = 500
    chunk_size: int | None = None  # if examples are so large that the device's default is too many


@dataclass(eq=False)
class Objective(Module):
    """The base makes and embeds a view of each text, or two of a lone one. A subclass need only add `loss`.

    Dataclass fields are its settings. Tensors kept on it are checkpointed, and trained if they require_grad.
    """

    layouts: ClassVar[tuple[str, ...]] = ("text", "pair")  # the rows that it takes: see io/tables/columns.py
    defaults: ClassVar[Defaults] = Defaults()
    kinds: ClassVar[tuple[str, ...]] = TEXT_KINDS  # of model that it can train
    in_batch_negatives: ClassVar[bool] = True  # whether a batch's examples are each other's negatives
    splits: ClassVar[bool] = True  # whether a batch may be embedded in parts
    has_custom_update: ClassVar[bool] = False  # whether its `custom_update` takes the place of AdamW
    evaluator: ClassVar[str] = "sts"
    holds_out: ClassVar[bool] = False  # whether it makes a validation split and keeps the best model
    makes_student: ClassVar[bool] = False  # whether `model` is a teacher, and is left as it is
    takes_corpus: ClassVar[bool] = False  # whether it has a use for --corpus
    preview_settings: ClassVar[dict[str, Any]] = {}  # those with which `tinyct show` runs it on one text

    def __new__(cls, *_: Any, **settings: Any) -> Any:
        return super().__new__(class_for(cls, settings))

    def setup(self, context: Context) -> None:
        """Called once before training: build any layers here."""
        self.encoder: TextEncoder = context.encoder
        self.tokenize = context.tokenize
        self.prompt, self.prompt_length = self.encoder.resolve_prompt(None)
        self.role_prompts = [self.encoder.resolve_prompt(self.encoder.prompt_for(role)) for role in ROLES]

    # A step is these three.

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Any]:
        """Return an item for each example, on the host. Its key must be its only source of randomness."""
        counts = [self.view_count(example) for example in examples]
        view_keys = fold(keys[:, None], np.arange(max(counts))).tolist()
        batch = []
        for example, count, item_keys in zip(examples, counts, view_keys):
            inputs = []
            for text, (prompt, length) in zip(example.texts, self.prompts_for(example)):
                inputs.append((self.tokenize(prompt + text), length))
            while len(inputs) < count:  # a lone text is each of its views
                inputs.append(inputs[-1])
            views = []
            for (ids, length), key in zip(inputs, item_keys):
                views.append(View(ids, key, tuple(ids[length:]), length))
            batch.append(Item(tuple(views), example.label))
        return batch

    def embed(self, batch: list[Any]) -> tuple[Tensor, ...]:
        """Tensors with a row for each item. No row may depend on another item, so a batch can be split."""
        return by_view(embed_views(self.encoder, all_views(batch)), len(batch))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        """Return the loss, a scalar, from the whole batch at once."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(embeddings, batch)")

    def prompts_for(self, example: Example) -> list[tuple[str, int]]:
        """Return each text's prompt and its length. An unlabelled pair is a query and its document."""
        count = len(example.texts)
        if count > 1 and (example.label is None or "candidates" in self.layouts):
            query, document = self.role_prompts
            return [query] + [document] * (count - 1)
        return [(self.prompt, self.prompt_length)] * count

    def warn_without_dropout(self, what: str) -> None:
        """Warn if the model has no dropout. `what` names the two things that differ by dropout alone."""
        c = self.encoder.transformer.config
        if not (c.dropout or c.attention_dropout):
            warn(f"this model's dropout is 0, so {what} are identical: give --set dropout=0.1")

    # Around the steps.

    def before_epoch(self, examples: Iterable[Any]) -> None:
        """Called with the examples that the coming epoch will use."""

    def after_resume(self, examples: Iterable[Any]) -> None:
        """Called when a run goes on from the middle of an epoch, with the examples of the rest of it."""

    def at_step(self, step: int, steps: int) -> None:
        """Called before a batch is prepared, with how many of the run's steps are done."""

    def after_step(self, step: int) -> None:
        """Called after each update, for what follows the weights: a queue, a target network."""

    def finalize(self, encoder: Any) -> Any:
        """Return the model that is scored and saved. `encoder` is not changed, since its training goes on."""
        return encoder

    def custom_update(self, batch: list[Any], lr: float) -> float:
        """With `has_custom_update`: update the weights, and return the loss."""
        raise NotImplementedError

    # What `train` asks before the run. An answer may depend on the settings.

    def adapt_to(self, encoder: Any) -> None:
        """Called with the model that the run starts from, or None, before the data is read."""

    def accepts(self) -> tuple[str, ...]:
        return self.layouts

    def load_data(self, data: Any, corpus: Any, read_options: dict[str, Any]) -> Any:
        """Read the data set from a file or a list."""
        return RowDataset.read(data, self.accepts(), **read_options)

    def model_to_train(self, given: Any, dataset: Any) -> Any:
        """With `makes_student`: return the student of the `given` teacher."""
        raise NotImplementedError

    def summary(self, model: Any) -> str:
        """Return what the verdict should also say of the kept model."""
        return ""

    def make_examples(self, dataset: Any, encoder: Any, length: int, cache: Any) -> tuple[Sequence[Any], Any]:
        """Return the `examples` and the `corpus` of the Context. `cache` is a TokenCache."""
        return dataset.examples, None

    def view_count(self, example: Example) -> int:
        return max(len(example.texts), 2)

    def compares_vectors(self) -> bool:
        """Return whether `loss` only compares the encoder's vectors, as Matryoshka training needs."""
        return self.in_batch_negatives

    def trains_vectors(self) -> bool:
        """Return whether the trained model is a sentence encoder."""
        return self.evaluator_name() in ("sts", "teacher")

    def evaluator_name(self) -> str:
        """Return the name of the evaluator that scores `eval=`: see training/validation.py."""
        return self.evaluator

    def get_defaults(self) -> Defaults:
        return self.defaults

    def default_lr(self, scratch: bool) -> float:
        """Return the default learning rate. Only a pretrained Transformer needs a gentle one."""
        if self.encoder.kind == STATIC:
            row_sizes = to_host(self.encoder.transformer.tokens.weight.data).std(axis=1)
            # Rounded to a power of two, the size is still the same when a run is resumed.
            return STATIC_LR * 2 ** round(math.log2(np.median(row_sizes) or 1))
        if not scratch and self.encoder.kind == TRANSFORMER:
            return self.get_defaults().lr
        return 0.128 / self.encoder.transformer.config.width

    def default_warmup(self, scratch: bool) -> float:
        return self.get_defaults().warmup if scratch else 0.0

    def new_model(self, texts: Iterable[Any], size: str, vocab_size: int, length: int, seed: int) -> Any:
        """Return the untrained model for a run from scratch."""
        return new_encoder(Tokenizer.train(texts, vocab_size), size, length, seed)

    # What `tinyct show` prints.

    def describe(self, item: Any) -> Description:
        """Put a prepared item into words: what the model reads, and what it must predict."""
        for n, view in enumerate(item.views, 1):
            yield f"input {n}", self.spell(view.ids)
        yield from self.describe_views(item)
        yield "predict", self.describe_target(item)

    def describe_views(self, item: Item) -> Description:
        if len({view.source for view in item.views}) < len(item.views):
            yield "dropout", "a different mask for each input"

    def describe_target(self, item: Item) -> str:
        if item.label is not None:
            return "the score of the pair" if "scored pair" in self.layouts else "its label"
        negatives = []
        if len({view.source for view in item.views}) == 3 or not self.in_batch_negatives:
            negatives.append("input 3")
        if self.in_batch_negatives:
            negatives.append("the batch's other texts")
        return f"input 2 is nearer to input 1 than {' and '.join(negatives)}"

    def spell(self, ids: Iterable[Any]) -> str:
        return " ".join(self.encoder.tokenizer.tokens(map(int, ids)))


def all_views(batch: Sequence[Any]) -> list[Any]:
    """Return all first views, then all second views, and so on."""
    return [view for column in zip(*(item.views for item in batch)) for view in column]


def pack_views(batch: list[Item]) -> Batch:
    """Pack one sequence for each view, in the order of `all_views`. Their keys turn dropout on."""
    views = all_views(batch)
    return Batch.pack([view.ids for view in views], keys=[view.key for view in views])


def embed_views(encoder: TextEncoder, views: list[View], dropout: bool = True) -> Tensor:
    """Return the views' embeddings (views, D), each with its own dropout and its own prompt."""
    keys = [view.key for view in views] if dropout else None
    tokens = Batch.pack([view.ids for view in views], keys)
    return encoder.embed(tokens, np.array([view.prompt_length for view in views]))


def by_view(rows: Tensor, count: int) -> tuple[Tensor, ...]:
    """Split (views * N, ...) into one (N, ...) for each view, where `count` is N."""
    return tuple(rows[start : start + count] for start in range(0, len(rows), count))
