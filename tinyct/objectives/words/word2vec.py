"""word2vec (Mikolov et al. 2013, arXiv:1301.3781 and 1310.4546).

Each word has an input vector v and an output vector u. Skip-gram tells a word's true neighbour from words
drawn at random; CBOW tells the true word from those, given the mean of its neighbours' v.

    loss = -log sigmoid(u_true . v) - sum_k log sigmoid(-u_k . v),  with k drawn by count ** 0.75
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import softplus
from tinyct.backend import array_module
from tinyct.errors import TinyctError, check_count
from tinyct.objectives.base import Context, Defaults
from tinyct.objectives.words.base import Items, WordVectors, known_words
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window

HITS = 16  # how often one update may expect to use the commonest row; far more, and it would overshoot


@dataclass(eq=False)
class SkipGram(WordVectors):
    """Word vectors, by predicting each word's neighbours; needs a corpus."""

    negatives: int = 5
    subsample: float = 1e-3  # words more frequent than about this are thinned out; 0 keeps all

    defaults = Defaults(8, 1024, 0.025, epochs=5, warmup=0, vocab_size=1 << 20, save_every=10_000)
    kernel = "word2vec"
    preview_settings = {"subsample": 0}  # in one text, every word is frequent

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.tables = [self.vectors, Tensor(np.zeros(self.vectors.shape, np.float32), requires_grad=True)]
        counts = context.corpus.counts.astype(float)
        counts[list(self.encoder.tokenizer.special_ids)] = 0
        if not counts.any() or self.subsample < 0:
            raise TinyctError("the text needs words that the model knows, and subsample is at least 0")
        ratio = (self.subsample or np.inf) * counts.sum() / counts.clip(1)
        self.kept = np.sqrt(ratio) + ratio  # the probability that a word stays

        noise = counts**0.75 / (counts**0.75).sum()
        slots = max(1 << 16, 16 * len(counts))  # a word holds as many as is its share
        self.noise = np.cumsum(noise).searchsorted((np.arange(slots) + 0.5) / slots).astype(np.int32)
        outputs = 1 + check_count("negatives", self.negatives, 1)
        self.run = int(np.clip(HITS / outputs / noise.max(), 1, 256))
        self.check_window()

    def neighbours(self, window: Window, rng: Random) -> tuple[np.ndarray, np.ndarray]:
        """Return the words (N,), and their contexts (N, 2 * window) within a random reach, padded with -1."""
        ids, lines = known_words(window.tokens, self.encoder.tokenizer)
        stay = rng.random(len(ids)) < self.kept[ids]
        ids, lines = ids[stay], lines[stay]
        reach = rng.integers(1, self.window + 1, len(ids))
        around = np.full((2 * self.window, len(ids)), -1, np.int32)
        for step in range(1, self.window + 1):
            in_line = lines[step:] == lines[:-step]
            before, after = around[self.window - step], around[self.window + step - 1]
            before[step:] = np.where(in_line & (reach[step:] >= step), ids[:-step], -1)
            after[:-step] = np.where(in_line & (reach[:-step] >= step), ids[step:], -1)
        return ids, around.T

    def pairs(self, words: np.ndarray, around: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's inputs, padded with -1, and the word to predict."""
        return np.repeat(words, (around >= 0).sum(axis=1))[:, None], around[around >= 0]

    def prepare(self, examples: Sequence[Window], keys: np.ndarray) -> list[Items]:
        batch: list[Items] = []
        for window, rng in zip(examples, map(np.random.default_rng, keys)):
            inputs, targets = self.pairs(*self.neighbours(window, rng))
            slots = rng.integers(0, len(self.noise), (len(inputs), 1 + self.negatives), np.int32)
            outputs = self.noise.take(slots)
            outputs[:, 0] = targets
            batch.append((inputs, outputs))
        return batch

    def used(self, items: Items) -> list[np.ndarray]:
        return [items[0].clip(0), items[1]]

    def total(self, rows: list[Tensor], items: Items) -> Tensor:
        v, u = rows  # (N, inputs, D) and (N, 1 + k, D)
        real = items[0] >= 0
        mean = (v * (real / real.sum(axis=1, keepdims=True))[..., None]).sum(axis=1, keepdims=True)
        scores = (u * mean).sum(axis=2)  # (N, 1 + k): the true word, then the noise
        signs = [-1] + [1] * self.negatives
        return softplus(scores * signs).sum()  # softplus(-x) is -log sigmoid(x)

    def describe_row(self, *row: Any) -> tuple[str, str]:
        given, (target, *noise) = row
        inputs = self.spell(given[given >= 0])
        return "predict", f"{inputs} -> {self.spell([target])}, against {self.spell(noise)}"


@dataclass(eq=False)
class CBOW(SkipGram):
    """Word vectors, by predicting each word from the mean of its neighbours; needs a corpus."""

    defaults = SkipGram.defaults._replace(lr=0.05)

    def pairs(self, words: np.ndarray, around: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        accompanied = (around >= 0).any(axis=1)
        return around[accompanied], words[accompanied]

    def directions(self, rows: list[Tensor], items: Items) -> list[Any]:
        """Give each neighbour the mean's whole gradient, as word2vec does. With its share it would lag."""
        dv, du = super().directions(rows, items)
        return [dv * array_module(dv).asarray((items[0] >= 0).sum(axis=1), dv.dtype)[:, None, None], du]
