"""What the pretraining objectives share: windows of a corpus, their packing, and a weighted sum of tasks.

A paper writes two methods. `sample` corrupts one window and notes the right answers, on the host. `predict`
runs the model on a batch of samples, and gives each task's logits. Then

    loss = sum over the tasks of weight * CE(logits, answers),   CE the mean over the whole batch's targets
"""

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
from tinyct.losses import r_drop
from tinyct.models.checkpoints.families import BERT, TRANSFORMER, Family
from tinyct.models.heads import Classifier, LinearHead
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch, join, offsets_of
from tinyct.nn.layers import Embedding
from tinyct.nn.local_attention_init import start_local
from tinyct.objectives.base import Context, Defaults, Description, Objective
from tinyct.objectives.corpus import OnCorpus
from tinyct.text.pretraining.annotations import TOKEN
from tinyct.text.pretraining.masking import Masker, Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Windows
from tinyct.text.tokenizer import Tokenizer

BESIDE = 1 << 20  # folded into a key for a second sequence's dropout; no token has such a position
AGAIN = BESIDE + 1  # the same, for R-Drop's second pass
MLM_HEADS = {"gelu": "mlm", "relu": "mlm-relu", "linear": "mlm-linear"}  # their names in models/heads.py
Targets = tuple[Any, Any]  # rows of a sequence, and the right answers there
Predictions = dict[str, tuple[Tensor, np.ndarray]]  # for each task, logits and the right answers
CLASS_NAMES: dict[str, Sequence[str]] = {  # what the answers of a task stand for, where they are no tokens
    "next": ("B follows A", "B is from elsewhere"),
    "order": ("in order", "swapped"),
    "sentence": ("B follows A", "B precedes A", "B is from elsewhere"),
    "distance": ("neighbours", "the same document", "different documents"),
    "fake": ("real", "fake"),
    "capital": ("no", "yes"),
    "recurs": ("no", "yes"),
}


class Sample(NamedTuple):
    ids: np.ndarray  # as the model sees them
    segments: np.ndarray
    targets: dict[str, Targets]  # by task
    extra: Any = None  # whatever else its objective needs
    key: int | None = None  # for dropout


@dataclass(eq=False)
class Pretraining(OnCorpus, Objective):
    mask_rate: float = 0.15  # the share of the tokens to predict

    layouts: ClassVar[tuple[str, ...]] = ("corpus",)
    defaults = Defaults(batch_size=32, lr=5e-5, weight_decay=0.01)
    kinds: ClassVar[tuple[str, ...]] = (TRANSFORMER,)
    in_batch_negatives = False
    r_drop = 0.0  # R-Drop's alpha, in the papers that make it a setting
    family: ClassVar[Family] = BERT  # of a model trained from scratch
    parts: ClassVar[int] = 1  # how many segments a sequence may have
    evaluator = "pretraining"

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.config = self.encoder.transformer.config
        self.corpus: Corpus = context.corpus
        self.masker = Masker(self.encoder.tokenizer, self.mask_rate)
        self.heads: dict[str, Any] = {}  # a paper adds one for each task
        self.weights: dict[str, float] = {}  # of the tasks, where it is not 1
        self.modes = [""]  # the kinds of sample that it takes turns with
        self.mode = ""
        if self.r_drop:
            self.warn_without_dropout("R-Drop's two passes")

    def sample(self, window: Any, rng: Random) -> Sample:
        raise NotImplementedError

    def predict(self, batch: list[Sample]) -> Predictions:
        raise NotImplementedError

    # The three steps of an Objective, in terms of those two.

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Sample]:
        return [
            self.sample(window, np.random.default_rng(key))._replace(key=key)
            for window, key in zip(examples, keys.tolist())
        ]

    def embed(self, batch: list[Sample]) -> tuple[Tensor, ...]:
        """Return the chunk's summed losses, since logits over a vocabulary are too large to keep."""
        again = None
        if self.r_drop:  # the same samples, under other dropout
            keys = fold(np.array([sample.key for sample in batch]), AGAIN).tolist()
            again = self.predict([sample._replace(key=key) for sample, key in zip(batch, keys)])
        return self.summed_losses(self.predict(batch), again)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        totals, counts = embeddings  # (chunks, tasks) each
        means = totals.sum(axis=0) / counts.data.sum(axis=0).clip(1, None)
        return (means * [self.weights.get(task, 1) for task in self.heads]).sum()

    def summed_losses(self, predictions: Predictions, again: Predictions | None) -> tuple[Tensor, Tensor]:
        """Return the sum of each task's losses and its number of targets, each (1, tasks)."""
        counts = [len(predictions[task][1]) if task in predictions else 0 for task in self.heads]
        totals = []
        for task, count in zip(self.heads, counts):
            if not count:
                totals.append(self.zero())
                continue
            logits, answers = predictions[task]
            if again is None:
                mean = cross_entropy(logits, targets=answers)
            else:
                mean = r_drop(logits, again[task][0], answers, self.r_drop)
            totals.append(widen(mean).reshape(1) * count)
        return concatenate(*totals).reshape(1, -1), Tensor(array_module(totals[0].data).asarray([counts]))

    def zero(self) -> Tensor:
        """Return the loss (1,) of a task with no targets. It has a gradient, so a step can still be taken."""
        trained = self.parameters() or self.named_tensors().values()
        any_vector = min(trained, key=lambda tensor: tensor.data.ndim)
        return any_vector.reshape(-1)[:1] * 0

    # What the papers build with.

    def states(self, tokens: Batch, **more: Any) -> Tensor:
        """Return the hidden states (T, C) of the Transformer's last layer."""
        return self.encoder.transformer(tokens, self.encoder.dtype, **more)

    @property
    def token_embeddings(self) -> Embedding:
        """Return the input embeddings, to which a head that predicts tokens is tied."""
        return self.encoder.transformer.tokens

    def predict_task(self, task: str, h: Tensor, batch: list[Sample]) -> tuple[Tensor, np.ndarray]:
        """Return the logits that a task's head gives at its targets, and their answers."""
        h, answers = select(task, h, batch)
        head = self.heads[task]
        logits = head(h, self.token_embeddings) if isinstance(head, LinearHead) else head(h)
        return logits, answers

    def add_special_tokens(self, *parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the parts' tokens with [CLS] and [SEP] around them, and their segment ids."""
        placeholders = [[-1] * len(part) for part in parts]
        ids, segments = map(np.array, self.encoder.tokenizer.join(*placeholders))
        tokens = np.zeros(len(ids), TOKEN)
        tokens["id"] = ids
        tokens[ids < 0] = np.concatenate(parts)
        return tokens, segments

    def at_cls(self, tokens: np.ndarray, label: int) -> Targets:
        """Return a target at [CLS], for the whole sequence. With no [CLS], the last token stands for it."""
        row = len(tokens) - 1 if self.encoder.origin.family.summary == "lasttoken" else 0
        return [row], [label]

    def new_classifier(self, context: Context, classes: int) -> Classifier:
        return Classifier(self.config, context.init, [str(n) for n in range(classes)])

    def mlm_head(self, context: Context, name: str) -> LinearHead:
        """Return the model's masked language model head, or a new one."""
        if name not in MLM_HEADS:
            raise TinyctError(f"head is one of {', '.join(MLM_HEADS)}, not {name!r}")
        return self.init_bias(self.encoder.head(MLM_HEADS[name], context.init))

    def init_bias(self, head: LinearHead) -> LinearHead:
        """Start a new head's bias at the tokens' log frequencies, which it would be slow to learn."""
        if head.bias is not None and not head.bias.data.any():
            head.bias.data = np.log(self.unigram(), dtype=np.float32)
        return head

    def unigram(self) -> np.ndarray:
        """Return each token's probability in the training text, with add-one smoothing."""
        counts = np.pad(self.counts(), (0, self.config.vocab_size - len(self.corpus.counts))) + 1
        return counts / counts.sum()

    def counts(self) -> np.ndarray:
        """Return how often each token is the answer."""
        return self.corpus.counts

    # What `train` asks before the run.

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        return new_local_encoder(Tokenizer.train(texts, vocab_size), size, length, seed, self.family)

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Any]:
        """Cut the corpus into windows. Where a sequence has several segments, it is made of two windows."""
        return Windows(corpus, self.room(tokenizer, max_length) // min(self.parts, 2))

    def room(self, tokenizer: Tokenizer, max_length: int) -> int:
        """Return how many tokens of text fit beside the special tokens."""
        special_ids, _ = tokenizer.join(*[[]] * self.parts)
        least = len(special_ids) + 2 * self.parts
        if max_length < least:
            raise TinyctError(f"max_length {max_length} leaves no room for text: take {least}")
        return max_length - len(special_ids)

    # What `tinyct show` prints.

    def describe(self, item: Sample) -> Description:
        yield "input", self.spell(item.ids)
        if "decoded" in item.targets:
            yield "decoder's input", self.spell(item.extra)
        for task, (rows, answers) in item.targets.items():
            yield self.describe_task(task, rows, answers)

    def describe_task(self, task: str, rows: Any, answers: Any) -> tuple[str, str]:
        if task == "decoded":
            return "predict", self.spell(answers)
        classes = self.class_names(task)
        words = [classes[n] if classes else self.spell([n]) for n in answers]
        if len(rows) > 1 or not classes:
            words = [f"{row}: {word}" for row, word in zip(rows, words)]
        return f"predict {task}", ", ".join(words) or "nothing, in this draw"

    def class_names(self, task: str) -> Sequence[str]:
        return CLASS_NAMES.get(task, ())


def new_local_encoder(
    tokenizer: Tokenizer, size: str, length: int, seed: int, family: Family, **settings: Any
) -> TextEncoder:
    """Return an untrained model whose tokens start by attending to their neighbours."""
    encoder = new_encoder(tokenizer, size, length, seed, family, **settings)
    start_local(encoder.transformer)
    return encoder


def at(chosen: np.ndarray, answers: np.ndarray) -> Targets:
    """Return the positions that are chosen, and their answers."""
    return np.flatnonzero(chosen), answers[chosen]


def pack(batch: list[Sample]) -> Batch:
    keys = None if batch[0].key is None else [sample.key for sample in batch]
    return Batch.pack([sample.ids for sample in batch], keys, [sample.segments for sample in batch])


def pack_beside(batch: list[Sample], sequences: list[np.ndarray]) -> Batch:
    """Pack a second sequence for each sample, with other dropout than the first."""
    keys = None if batch[0].key is None else fold(np.array([sample.key for sample in batch]), BESIDE)
    return Batch.pack(sequences, keys)


def targets_of(task: str, batch: list[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Return a task's positions, counted through the packed batch, and their answers."""
    offsets = offsets_of([sample.ids for sample in batch])
    targets = [sample.targets.get(task, ([], [])) for sample in batch]
    rows = join([offset + np.asarray(positions) for offset, (positions, _) in zip(offsets, targets)])
    return rows, join([answers for _, answers in targets])


def select(task: str, states: Tensor, batch: list[Sample]) -> tuple[Tensor, np.ndarray]:
    """Return the states (targets, C) at a task's positions, and their answers."""
    rows, answers = targets_of(task, batch)
    return embedding(states, ids=rows), answers
