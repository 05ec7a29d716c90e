"""GloVe (Pennington, Socher and Manning 2014).

Count how often two words stand near each other, X_ij, a meeting at distance d counting 1 / d. Then fit
vectors whose products are the logarithms of those counts, by AdaGrad. A word's vector is w + w'.

    loss = sum over X_ij > 0 of min(1, X_ij / x_max) ** alpha * (w_i . w'_j + b_i + b'_j - log X_ij) ** 2
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.backend import array_module
from tinyct.errors import TinyctError
from tinyct.objectives.base import Context, Defaults
from tinyct.objectives.words.base import Items, WordVectors, known_words
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.tokenizer import Tokenizer

SMALL = 10**8  # words in a corpus for which x_max is 10, not the paper's 100


def cooccurrences(corpus: Corpus, tokenizer: Tokenizer, window: int) -> tuple[np.ndarray, ...]:
    """Return i, j and X_ij, for the counts that are not zero. No pair reaches over the end of a line."""
    V = tokenizer.vocab_size
    pairs = np.empty(0, np.int64)
    counts = np.empty(0)
    for _, part in corpus.parts():
        ids, lines = known_words(part, tokenizer)
        met = []  # each meeting as one number: the lower id, the higher, and the distance
        for d in range(1, window + 1):
            a, b = (x[lines[:-d] == lines[d:]].astype(np.int64) for x in (ids[:-d], ids[d:]))
            met.append((np.minimum(a, b) * V + np.maximum(a, b)) << 8 | d)
        meetings, times = np.unique(np.concatenate(met), return_counts=True)
        pairs, which = np.unique(np.append(pairs, meetings >> 8), return_inverse=True)
        counts = np.bincount(which, np.append(counts, times / (meetings & 255))).astype(float)
    i, j = (x.astype(np.int32) for x in np.divmod(pairs, V))
    counts = np.where(i == j, 2 * counts, counts).astype(np.float32)  # a word meets itself from both sides
    return np.append(i, j[i != j]), np.append(j, i[i != j]), np.append(counts, counts[i != j])


@dataclass(eq=False)
class GloVe(WordVectors):
    """Word vectors, fitted to how often words stand near each other; needs a corpus."""

    window: int = 15
    x_max: float | None = None
    alpha: float = 0.75

    defaults = Defaults(256, 1024, 0.05, 15, warmup=0, decay=False, vocab_size=1 << 20, save_every=10_000)
    kernel = "glove"

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Items]:
        """Make each example of `max_length` of the counts, drawn at random."""
        columns = cooccurrences(corpus, tokenizer, self.check_window())
        if not (count := len(columns[0])):
            raise TinyctError("no two words that the model knows stand in one line")
        order = np.random.default_rng(0).permutation(count)
        return list(zip(*(np.array_split(x[order], math.ceil(count / max_length)) for x in columns)))

    def setup(self, context: Context) -> None:
        super().setup(context)
        default = 10 if len(context.corpus.tokens) < SMALL else 100
        self.ceiling = default if self.x_max is None else self.x_max
        self.run = 64
        V, D = self.vectors.shape
        if self.ceiling <= 0 or self.alpha < 0:
            raise TinyctError("x_max is above 0, and alpha at least 0")
        other = array_module(self.vectors.data).asarray(context.init(V, D) * (30 / D))
        biases = np.zeros((2, V, 1), np.float32)
        self.tables = [Tensor(x, requires_grad=True) for x in (self.vectors.data - other, other, *biases)]
        self.squares = [Tensor(np.ones(x.shape, np.float32)) for x in self.tables]

    def prepare(self, examples: Sequence[Items], keys: np.ndarray) -> list[Items]:
        return [(i, j, np.log(x), np.minimum(x / self.ceiling, 1) ** self.alpha) for i, j, x in examples]

    def used(self, items: Items) -> list[np.ndarray]:
        return [*items[:2], *items[:2]]

    def total(self, rows: list[Tensor], items: Items) -> Tensor:
        w, other, b, other_b = rows
        _, _, log_count, weight = items
        error = (w * other).sum(axis=1) + (b + other_b).reshape(-1) - log_count
        return (error * error * weight).sum()

    def custom_update(self, batch: list[Items], lr: float) -> float:
        loss = super().custom_update(batch, lr)
        used = np.concatenate([ids for items in batch for ids in items[:2]])
        moved = array_module(self.vectors.data).asarray(np.flatnonzero(np.bincount(used)))
        self.vectors.data[moved] = self.tables[0].data[moved] + self.tables[1].data[moved]
        return loss

    def describe_row(self, *row: Any) -> tuple[str, str]:
        word, context, log_count, weight = row
        return "fit", f"{self.spell([word, context])}: log count {log_count:.2f}, weight {weight:.2f}"
