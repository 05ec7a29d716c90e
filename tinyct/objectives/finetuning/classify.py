"""Fine-tuning for classification (Devlin et al. 2018, arXiv:1810.04805), with R-Drop (arXiv:2106.14448).

A text, or two joined into one sequence, goes through the Transformer, and a head reads the [CLS] state.

    loss = CE(W2 tanh(W1 h_CLS), label)

A reranker's head has one output, the logit of relevance. It learns from pairs with a grade from 0 to 1:

    loss = -grade log sigmoid(logit) - (1 - grade) log (1 - sigmoid(logit))

R-Drop runs each example twice, under different dropout, and also asks the two predictions to agree.
Of a text that is too long, `long` says which part to read, or how to join the [CLS] states of its chunks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import cross_entropy
from tinyct.autograd.noise import fold
from tinyct.data.examples import Example
from tinyct.errors import TinyctError
from tinyct.losses import r_drop
from tinyct.models.architectures.long_classifier import LongText
from tinyct.models.checkpoints.families import TOKEN_KINDS
from tinyct.models.heads import keep_head
from tinyct.models.sequence_classification import class_logits, reader
from tinyct.nn import softplus
from tinyct.nn.batch import Batch
from tinyct.objectives.base import Context, Defaults, Description, Objective, by_view
from tinyct.objectives.labels import classifier, reranker, score_range
from tinyct.objectives.weight_averaging import WeightAveraging
from tinyct.text.long_text import KEEPING


class Labelled(NamedTuple):
    chunks: Sequence[tuple[list[int], list[int]]]  # ids and segments; one chunk, unless the text is long
    keys: list[int]  # for the dropout of each pass
    label: Any  # a class's number, or a grade


@dataclass(eq=False)
class Classify(WeightAveraging, Objective):
    """Learn to label a text or a pair, for `tinyct predict`; needs labelled texts or pairs."""

    r_drop: float = 0.0  # the weight of the agreement, R-Drop's alpha; 0 for one plain pass
    long: str = "head"
    chunks: int | None = None  # the most that are read of a text
    average: float | None = None  # the start's share of the saved weights: a half of a reranker, or else none

    layouts = ("labelled text", "labelled pair")
    defaults = Defaults(batch_size=32, epochs=3)
    kinds = TOKEN_KINDS
    in_batch_negatives = False

    starts_as_reranker = False
    has_prompt = False
    evaluator = "classifier"

    def adapt_to(self, encoder: Any) -> None:
        head = getattr(encoder, "heads", {}).get("classifier")
        self.starts_as_reranker = head is not None and len(head.labels) == 1
        self.has_prompt = "tinyct_instruction" in getattr(head, "config_entries", {})

    def accepts(self) -> tuple[str, ...]:
        """A reranker reads 0 and 1 as grades. Any other model reads them as classes."""
        return ("graded pair", *self.layouts) if self.starts_as_reranker else (*self.layouts, "scored pair")

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.reading = LongText(self.encoder.transformer.config, context.init, self.long, self.chunks)
        self.is_graded = isinstance(context.examples[0].label, float)
        if self.is_graded:
            self.head = reranker(context)
            self.range = score_range(context.examples)
        else:
            self.head, self.classes = classifier(context, len(context.examples[0].texts))
        if self.is_graded or self.average is not None:
            self.remember_start(self.average, knows_task=self.starts_as_reranker)
        if self.r_drop and self.is_graded:
            raise TinyctError("r_drop needs classes, and these pairs have scores")
        if self.long != "head":
            self.reading = keep_head(self.encoder.heads, "long", self.reading)
            self.encoder.max_seq_length = self.tokenize.max_length  # so that it predicts as it was taught
        if self.r_drop and not self.head.dropout:
            self.warn_without_dropout("R-Drop's two passes")
        self.shorten = reader(self.encoder, self.tokenize, self.long, self.reading.chunks)

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Labelled]:
        passes = 2 if self.r_drop else 1
        pass_keys = fold(keys[:, None], np.arange(passes)).tolist()
        batch = []
        for example, item_keys in zip(examples, pass_keys):
            target = example.label if self.is_graded else self.classes[example.label]
            batch.append(Labelled(self.shorten(example.texts), item_keys, target))
        return batch

    def embed(self, batch: list[Labelled]) -> tuple[Tensor, ...]:
        """Return the logits (N, labels) of each pass."""
        passes = len(batch[0].keys)
        keys = [item.keys[n] for n in range(passes) for item in batch]
        tokens, texts = Batch.pack_groups([item.chunks for item in batch] * passes, keys)
        return by_view(class_logits(self.encoder, tokens, texts), len(batch))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Labelled]) -> Tensor:
        targets = np.array([item.label for item in batch])
        if self.is_graded:
            return self.graded_loss(embeddings[0][:, 0], targets)
        if self.r_drop:
            return r_drop(embeddings[0], embeddings[1], targets, self.r_drop)
        return cross_entropy(embeddings[0], targets=targets)

    def graded_loss(self, logits: Tensor, grades: np.ndarray) -> Tensor:
        if self.head.config_entries.get("problem_type") == "regression":  # its output is the score itself
            return ((logits - grades) ** 2).mean()
        return (softplus(logits) - logits * np.interp(grades, self.range, (0, 1))).mean()

    def get_defaults(self) -> Defaults:
        if self.has_prompt:  # which alone takes about 70 tokens
            return self.defaults._replace(max_length=512, chunk_size=8)
        return self.defaults if self.long in KEEPING else self.defaults._replace(chunk_size=8)

    def describe(self, item: Labelled) -> Description:
        for n in range(1, len(item.keys) + 1):
            for ids, _ in item.chunks:
                yield f"input {n}", self.spell(ids)
        if len(item.keys) > 1:
            yield "dropout", "a different mask for each input"
        yield "predict", "its label"
