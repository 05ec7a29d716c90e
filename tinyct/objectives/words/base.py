"""What word2vec and GloVe share: tables of vectors, of which an update touches only the rows that it uses.

A step is many small updates, one after another, each on the summed loss of a run of items. The autograd is
given just the rows of that run, so the cost does not grow with the vocabulary.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.layers import embedding
from tinyct.errors import TinyctError, check_count
from tinyct.models.checkpoints.families import SIZES, VECTORS, WORDS
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.objectives.base import Context, Description, Objective
from tinyct.objectives.corpus import OnCorpus
from tinyct.text.pretraining.annotations import SENTENCE, has_spaced_chinese
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Windows
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.train import train_config, train_words

Items = Sequence[np.ndarray]  # arrays with a row for each item
PREVIEW_ROWS = 12  # the most that `tinyct show` lists


def word_tokenizer(texts: Iterable[str], size: int, least: int, lowercase: bool, spelled: bool) -> Tokenizer:
    """Train a tokenizer of whole words. Chinese is read by characters, unless its words stand apart."""
    texts = iter(texts)
    first = list(itertools.islice(texts, 200))
    settings = {"tokenize_chinese_chars": not has_spaced_chinese(".".join(first))}
    learn = functools.partial(train_words, least=least, spelled=spelled)
    return Tokenizer(train_config(itertools.chain(first, texts), size, learn, lowercase, (), **settings))


def known_words(tokens: np.ndarray, tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of the words in the vocabulary, and the number of each one's line."""
    known = tokens["id"] > max(tokenizer.special_ids)  # the special tokens come first
    return tokens["id"][known], np.cumsum(tokens["opens"] >= SENTENCE)[known]


@dataclass(eq=False)
class WordVectors(OnCorpus, Objective):
    window: int = 5  # the most words on each side that count as context
    min_count: int = 5
    dimensions: int | None = None  # the width of the size
    lowercase: bool = True

    layouts = ("corpus",)
    kinds = (VECTORS,)
    in_batch_negatives = False
    splits = False
    has_custom_update = True
    marked = False  # of the corpus it needs only ids and lines
    kernel: ClassVar[str]  # the name of what may replace `updates`

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        width = SIZES[size][1] if self.dimensions is None else check_count("dimensions", self.dimensions, 1)
        least = check_count("min_count", self.min_count, 1)
        tokenizer = word_tokenizer(texts, vocab_size, least, self.lowercase, spelled=False)
        encoder = new_encoder(tokenizer, size, max(length, 1 << 16), seed, WORDS, width=width)
        table = encoder.transformer.tokens.weight.data
        table *= 30 / width  # about as far from zero as word2vec's uniform start
        table[list(tokenizer.special_ids)] = 0  # so an unknown word does not turn a text's vector
        return encoder

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Any]:
        return Windows(corpus, max_length, across=True)

    def default_lr(self, scratch: bool) -> float:
        return self.defaults.lr

    def setup(self, context: Context) -> None:
        """A subclass fills `tables`, and for AdaGrad, `squares`. `run` is the items of one update."""
        super().setup(context)
        self.vectors = self.encoder.transformer.tokens.weight
        self.run = 1
        self.tables: list[Tensor] = []
        self.squares: list[Tensor] = []
        if self.dimensions not in (None, self.vectors.shape[1]):
            raise TinyctError(f"dimensions is {self.dimensions}, and the model has {self.vectors.shape[1]}")

    def check_window(self) -> int:
        if not 1 <= self.window <= 255:
            raise TinyctError(f"window is from 1 to 255, not {self.window}")
        return self.window

    def used(self, items: Items) -> list[np.ndarray]:
        """Return for each table the rows that the items use."""
        raise NotImplementedError

    def total(self, rows: list[Tensor], items: Items) -> Tensor:
        """Return the sum of the items' losses, given those rows."""
        raise NotImplementedError

    def directions(self, rows: list[Tensor], items: Items) -> list[Any]:
        """Return the gradients that those rows move against."""
        return [x.grad for x in rows]

    def embed(self, batch: list[Items]) -> tuple[Tensor, ...]:
        items = [np.concatenate(column) for column in zip(*batch)]
        rows = [embedding(table, ids=ids) for table, ids in zip(self.tables, self.used(items))]
        count = backend.array_module(self.vectors.data).asarray([[len(items[0])]])
        return self.total(rows, items).reshape(1, 1), Tensor(count)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Items]) -> Tensor:
        """Return the mean that `custom_update` lowers, as one graph, so that its gradient can be checked."""
        totals, counts = embeddings
        return totals.sum() / counts.data.sum().clip(1, None)

    def custom_update(self, batch: list[Items], lr: float) -> float:
        items = [np.concatenate(column) for column in zip(*batch)]
        kernel = backend.kernel(self.kernel, self.vectors.data)
        total = None
        if kernel is not None:
            total = kernel([x.data for x in self.tables + self.squares], items, self.run, lr)
        if total is None:
            total = self.updates(items, lr)
        return float(total) / max(len(items[0]), 1)

    def updates(self, items: Items, lr: float) -> Any:
        """Apply the updates, and sum the losses from before each. It is the kernels' reference."""
        xp = backend.array_module(self.vectors.data)
        total = 0.0
        for start in range(0, len(items[0]), self.run):
            some = [x[start : start + self.run] for x in items]
            used = [xp.asarray(ids) for ids in self.used(some)]
            rows = [Tensor(table.data[ids], requires_grad=True) for table, ids in zip(self.tables, used)]
            loss = self.total(rows, some)
            loss.backward()
            moves = itertools.zip_longest(self.tables, self.squares, used, self.directions(rows, some))
            for table, squares, ids, gradient in moves:
                if squares is not None:
                    xp.add.at(squares.data, ids, gradient * gradient)
                    gradient = gradient / xp.sqrt(squares.data[ids])
                xp.add.at(table.data, ids, -lr * gradient)  # `table[ids] -=` would move a repeated row once
            total = total + loss.data
        return total

    def describe(self, item: Items) -> Description:
        rows = list(zip(*item))
        for row in rows[:PREVIEW_ROWS]:
            yield self.describe_row(*row)
        if len(rows) > PREVIEW_ROWS:
            yield "and", f"{len(rows) - PREVIEW_ROWS:,} more"

    def describe_row(self, *row: Any) -> tuple[str, str]:
        raise NotImplementedError
