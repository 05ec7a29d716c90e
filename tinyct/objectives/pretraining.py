"""What the pretraining objectives share. Each one spoils a window of prose, and sets tasks about it.

A task is a cross-entropy at some rows of the last layer, through a head; only those rows go through it.
The loss is a weighted sum of the tasks' means.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, widen
from tinyct.autograd.layers import cross_entropy, embedding
from tinyct.autograd.noise import fold
from tinyct.backend import array_module
from tinyct.errors import TinyctError
from tinyct.models.families import BERT, TRANSFORMER, Family
from tinyct.models.heads import Classifier, LinearHead
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch, join
from tinyct.objectives.base import Context, Defaults, Objective
from tinyct.text.corpus import Corpus
from tinyct.text.marks import TOKEN
from tinyct.text.masking import Masker, Random
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.windows import Windows

BESIDE = 1 << 20  # the child of a key that a second pass takes; no token has such a position
Targets = dict[str, tuple[Any, Any]]  # for each task, rows of the sequence and the right answers there
Predictions = dict[str, tuple[Tensor, np.ndarray]]  # for each task, logits and the right answers


class Sample(NamedTuple):
    ids: np.ndarray  # as the model sees them
    segments: np.ndarray
    targets: Targets
    more: Any = None  # whatever else its objective needs
    key: int | None = None  # for dropout


@dataclass(eq=False)
class OnProse(Objective):
    """Its examples are cut from a corpus. `embed` gives one row: each task's total and count of targets."""

    layouts: ClassVar[tuple[str, ...]] = ("corpus",)
    in_batch_negatives = False
    marked: ClassVar[bool] = True  # whether it needs more of the corpus than ids and lines: see text/marks.py

    def more_data(self) -> dict[str, Any]:
        """Files named in its settings, by kind, to be read along with the prose."""
        return {}

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Any]:
        return Windows(corpus, max_length, across=True)

    def task_weights(self) -> list[float]:
        return [1]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        totals, counts = embeddings
        return (totals.sum(axis=0) / counts.data.sum(axis=0).clip(1, None) * self.task_weights()).sum()


@dataclass(eq=False)
class Pretraining(OnProse):
    rate: float = 0.15  # the share of the tokens to predict

    defaults = Defaults(batch_size=32, lr=5e-5, weight_decay=0.01)
    kinds: ClassVar[tuple[str, ...]] = (TRANSFORMER,)
    family: ClassVar[Family] = BERT  # of a model trained from scratch
    parts: ClassVar[int] = 1  # how many segments a sequence may have
    weights: ClassVar[dict[str, float]] = {}  # of the tasks, where it is not 1

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        return new_encoder(Tokenizer.train(texts, vocab_size), size, length, seed, self.family)

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Any]:
        """The examples. Where a sequence has several segments, it is made of two windows."""
        return Windows(corpus, self.room(tokenizer, max_length) // min(self.parts, 2))

    def room(self, tokenizer: Tokenizer, max_length: int) -> int:
        room = max_length - len(tokenizer.join(*[[]] * self.parts)[0])
        if (lacking := 2 * self.parts - room) > 0:
            raise TinyctError(f"max_length {max_length} leaves no room for text: take {max_length + lacking}")
        return room

    def setup(self, context: Context) -> None:
        """A subclass fills `heads`, by task. `modes` are the kinds of sample that it takes turns with."""
        super().setup(context)
        self.masker, self.config = Masker(self.encoder.tokenizer, self.rate), self.encoder.transformer.config
        self.corpus: Corpus = context.corpus
        self.heads: dict[str, Any] = {}
        self.modes, self.mode = [""], ""

    def sample(self, window: Any, rng: Random) -> Sample:
        raise NotImplementedError

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Sample]:
        samples = (self.sample(window, np.random.default_rng(key)) for window, key in zip(examples, keys))
        return [sample._replace(key=key) for sample, key in zip(samples, keys.tolist())]

    def add_special_tokens(self, *parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parts' tokens with [CLS] and [SEP] around them, and the segments."""
        blanks = [[-1] * len(part) for part in parts]
        ids, segments = map(np.array, self.encoder.tokenizer.join(*blanks))
        tokens = np.zeros(len(ids), TOKEN)
        tokens["id"], tokens[ids < 0] = ids, np.concatenate(parts)
        return tokens, segments

    def masked(
        self, tokens: np.ndarray, segments: np.ndarray, chosen: np.ndarray, rng: Random, **labels: int
    ) -> Sample:
        """The masked language model's task, and for each of `labels` a task on the whole sequence."""
        targets = {"mlm": at(chosen, tokens["id"])} | self.whole(len(tokens), **labels)
        return Sample(self.masker.mask_tokens(tokens["id"], chosen, rng), segments, targets)

    def whole(self, length: int, **labels: int) -> Targets:
        row = 0 if self.encoder.origin.family.summary == "cls" else length - 1
        return {task: ([row], [label]) for task, label in labels.items()}

    def counts(self) -> np.ndarray:
        """How often each token is the answer."""
        return self.corpus.counts

    def unigram(self) -> np.ndarray:
        """The model of the training text that ignores its input. Each count is raised by one."""
        counts = np.pad(self.counts(), (0, self.config.vocab_size - len(self.corpus.counts))) + 1
        return counts / counts.sum()

    def init_bias(self, head: LinearHead) -> LinearHead:
        """A new head's bias starts at the tokens' log frequencies, which it would be slow to learn."""
        if head.bias and not head.bias.data.any():
            head.bias.data = np.log(self.unigram(), dtype=np.float32)
        return head

    def classifier(self, context: Context, count: int) -> Classifier:
        return Classifier(self.config, context.init, [*map(str, range(count))])

    def predict(self, batch: list[Sample]) -> Predictions:
        packed = pack(batch)
        return self.read(self.run(packed, batch), packed, batch)

    def run(self, packed: Batch, batch: list[Sample]) -> Tensor:
        return self.encoder.transformer(packed, self.encoder.dtype)

    def read(self, states: Tensor, packed: Batch, batch: list[Sample]) -> Predictions:
        predictions = {}
        for task, (rows, answers) in gather(batch, packed.offsets).items():
            head, x = self.heads[task], embedding(states, ids=rows)
            tied = (self.encoder.transformer.tokens,) if isinstance(head, LinearHead) else ()
            predictions[task] = head(x, *tied), answers
        return predictions

    def embed(self, batch: list[Sample]) -> tuple[Tensor, ...]:
        predictions = self.predict(batch)
        counts = [len(predictions[task][1]) if task in predictions else 0 for task in self.heads]
        totals = [
            widen(cross_entropy(predictions[task][0], targets=predictions[task][1])).reshape(1) * count
            if count
            else self.zero()
            for task, count in zip(self.heads, counts)
        ]
        return concatenate(*totals).reshape(1, -1), Tensor(array_module(totals[0].data).asarray([counts]))

    def zero(self) -> Tensor:
        """(1,): the loss of a task with no targets. It has a gradient, so that a step can still be taken."""
        trained = self.parameters() or self.named_tensors().values()
        any_vector = min(trained, key=lambda tensor: tensor.data.ndim)
        return any_vector.reshape(-1)[:1] * 0

    def task_weights(self) -> list[float]:
        return [self.weights.get(task, 1) for task in self.heads]


def at(chosen: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.flatnonzero(chosen), answers[chosen]


def pack(batch: list[Sample]) -> Batch:
    keys = None if batch[0].key is None else [sample.key for sample in batch]
    return Batch.pack([sample.ids for sample in batch], keys, [sample.segments for sample in batch])


def pack_beside(batch: list[Sample], sequences: list[np.ndarray]) -> Batch:
    """A second sequence for each sample, with dropout of its own."""
    keys = None if batch[0].key is None else fold(np.array([sample.key for sample in batch]), BESIDE)
    return Batch.pack(sequences, keys)


def gather(batch: list[Sample], offsets: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The targets of each task that has any, with rows counted through the whole batch."""
    rows, answers = defaultdict(list), defaultdict(list)
    for sample, offset in zip(batch, offsets):
        for task, (where, what) in sample.targets.items():
            if len(what):
                rows[task].append(offset + np.asarray(where))
                answers[task].append(what)
    return {task: (np.concatenate(rows[task]), join(answers[task])) for task in rows}
