"""A classifier from a few examples of each class, after SetFit (Tunstall et al. 2022, arXiv:2209.11055).

First draw each class's vectors together; then fit a logistic regression to them. SetFit learns from one pair
at a time. Here every text of a batch meets all the others, so far fewer steps are needed.

    loss = mean over the texts i, and their positives p, of -log softmax_j(cos(h_i, h_j) / t)[p],   j != i
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.data.examples import Example
from tinyct.losses import supervised_contrastive
from tinyct.models.heads import VectorClassifier, keep_head
from tinyct.models.text_encoder import TextEncoder
from tinyct.objectives.base import Context, Defaults, Item, View, embed_views
from tinyct.objectives.labels import classes
from tinyct.objectives.sentence.recipe import Recipe
from tinyct.tasks.analysis import logistic_regression

NAME_WEIGHT = 2  # a label's name counts as so many texts of its class
MOST_FITTED = 256  # texts of a class in the regression
INVERSE_PENALTY = 10  # scikit-learn's C


@dataclass(eq=False)
class FewShot(Recipe):
    """A classifier from a few examples of each class, whose vectors still serve; needs labelled texts."""

    temperature: float = 0.1
    names: bool = True  # whether a label in words, such as card_arrival, is an example of its class

    layouts = ("labelled text",)
    defaults = Defaults(batch_size=16, max_length=512, lr=1.5e-4)
    evaluator = "classifier"

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.classes = classes(context.examples)
        self.members: dict[str, list[str]] = {label: [] for label in self.classes}
        for (text,), label in dict.fromkeys(context.examples):
            self.members[label].append(text)
        for label, texts in self.members.items():
            if self.names and any(map(str.isalpha, label)):
                texts[:0] = [in_words(label)] * NAME_WEIGHT
        width = self.encoder.get_sentence_embedding_dimension()
        head = VectorClassifier(self.encoder.transformer.config, context.init, list(self.classes), width)
        self.head = keep_head(self.encoder.heads, "vector_classifier", head)

    def defaults_for(self, context: Context) -> Defaults:
        """Choose the epochs so that the steps grow as the root of the number of texts, up to one epoch."""
        return self.defaults._replace(epochs=math.ceil(42 / math.sqrt(len(context.examples))))

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        """Pair each text with one of its class, so that even among many classes it has a positive."""
        pairs = []
        for ((text,), label), key in zip(examples, keys):
            members = self.members[label]
            count = min(len(members), NAME_WEIGHT + 2)
            drawn = np.random.default_rng(key).choice(len(members), count, replace=False)
            positives = [members[n] for n in drawn if members[n] != text]
            pairs.append(Example((text, *positives[:1]), label))
        return super().prepare(pairs, keys)

    def view_count(self, example: Example) -> int:
        return len(example.texts)  # a text that is alone in its class is only a negative for the others

    def embed(self, batch: list[Item]) -> tuple[Tensor, ...]:
        h = embed_views(self.encoder, [view for view, _ in labelled_views(batch)])
        return h[: len(batch)], h[len(batch) :]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        labels = [self.classes[label] for _, label in labelled_views(batch)]
        return supervised_contrastive(concatenate(*embeddings), labels, self.temperature)

    def finalize(self, encoder: TextEncoder) -> TextEncoder:
        """Fit the logistic regression to the vectors of the averaged model."""
        model = super().finalize(encoder)
        head = model.heads["vector_classifier"]
        rows = [(text, label) for label in self.members for text in spread(self.members[label], MOST_FITTED)]
        texts = [text for text, _ in rows]
        x = self.vectors(model, texts, model.resolve_prompt(None))  # (N, D)
        targets = np.array([self.classes[label] for _, label in rows])
        start = np.zeros((x.shape[1] + 1, len(self.classes)))
        # A text of a large class stands for those that are not fitted, so that each class keeps its share.
        counts = np.array([max(len(self.members[label]) / MOST_FITTED, 1) for _, label in rows])
        penalty = 1 / (INVERSE_PENALTY * counts.sum())
        weights = logistic_regression.fit(x, targets, penalty, start, counts)  # (D + 1, C)
        head.width = x.shape[1]  # the start's pooling may be another than the run's
        for tensor, values in zip((head.output.weight, head.output.bias), (weights[:-1].T, weights[-1])):
            tensor.data = backend.to_device(np.ascontiguousarray(values, np.float32), model.device)
        return model

    def describe_target(self, item: Item) -> str:
        return "its classmates, among the batch's texts"


def labelled_views(batch: list[Item]) -> list[tuple[View, str]]:
    """Return the batch's texts and then their positives, each with its label."""
    texts = [(item.views[0], item.label) for item in batch]
    return texts + [(view, item.label) for item in batch for view in item.views[1:]]


def in_words(label: str) -> str:
    """Split a label such as card_arrival or CardArrival into words."""
    return re.sub(r"_+|(?<=[a-z])(?=[A-Z][a-z])", " ", label)


def spread(texts: list[str], most: int) -> list[str]:
    """Return at most `most` of the texts, evenly spaced."""
    return [texts[n] for n in np.linspace(0, len(texts) - 1, min(len(texts), most)).round().astype(int)]
