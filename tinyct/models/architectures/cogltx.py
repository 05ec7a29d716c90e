"""CogLTX's judge, and MemRecall, by which it fills a short memory from a long text (Ding et al. 2020)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import softplus, widen
from tinyct.autograd.layers import sum_by
from tinyct.errors import check_count
from tinyct.nn.batch import Batch, join, offsets_of
from tinyct.nn.config import Config
from tinyct.nn.layers import Init, Linear
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer
from tinyct.text.chunking import TextBlocks
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

BLOCK = 63  # tokens; with a small memory, a quarter of it
LONGEST_ANSWER = 30  # tokens
# For each memory, a score for each block in it.
Scorer = Callable[[Iterable[list[int]]], Iterator[np.ndarray]]


class Memory(NamedTuple):
    """The model's input is [CLS] query [SEP] some blocks [SEP]."""

    ids: list[int]
    segments: list[int]
    blocks: list[int]  # the blocks' numbers in the document
    owner: np.ndarray  # for each token, the index of its block in `blocks`; -1 for the rest


class Document:
    def __init__(
        self, query: str, text: str, tokenize: TruncatingTokenizer, hints: Sequence[str] = ()
    ) -> None:
        """The query may take up to half of the memory. A text without one takes no `hints`."""
        self.tokenizer = tokenize.tokenizer
        capacity = check_count("max_length", tokenize.max_length, 16)
        self.query = [tokenize.encode_without_special_tokens(query, capacity // 2)] if query else []
        self.opening = self.query
        self.word_rows: dict[str, int] = {}  # of answers that the text lacks, in every memory
        if query and "yes-no" in hints:  # the reasoner can only point, so give it these words to point at
            yes, no = (self.tokenizer.encode_without_special_tokens(f" {word}") for word in ("yes", "no"))
            first, _ = self.tokenizer.special_token_counts
            self.word_rows = {"yes": first, "no": first + len(yes)}
            self.opening = [(yes + no + self.query[0])[: capacity // 2]]
        self.room = capacity - len(self.tokenizer.join(*self.opening, [])[0])
        self.blocks = TextBlocks(text, self.tokenizer, min(BLOCK, self.room // 4))
        if query and "titles" in hints:
            self.blocks.repeat_titles()

    def memory(self, numbers: list[int]) -> Memory:
        parts = [self.blocks[n] for n in numbers]
        # In place of its id, a block's token holds -2 - its block's index.
        placeholders = [-2 - index for index, ids in enumerate(parts) for _ in ids]
        ids, segments = self.tokenizer.join(*self.opening, placeholders)
        tokens = np.array(ids or [self.tokenizer.unk_id or 0])
        owner = np.maximum(-2 - tokens, -1)
        tokens[owner >= 0] = join(parts)
        return Memory(tokens.tolist(), segments or [0], numbers, owner)

    def run_from(self, first: int) -> list[int]:
        """Return as many consecutive blocks from `first` on as fit in the memory."""
        used = np.cumsum(self.blocks.sizes[first : first + self.room])
        return list(range(first, first + int(used.searchsorted(self.room, "right"))))


def pack(memories: Sequence[Memory], keys: Any = None) -> Batch:
    return Batch.pack([memory.ids for memory in memories], keys, [memory.segments for memory in memories])


class Judge(Module):
    """A second Transformer, which says of each token whether the task needs it."""

    def __init__(self, c: Config, init: Init, rounds: int = 2, hints: Sequence[str] = ()):
        """`hints` are those that its documents are made with."""
        self.stack = Transformer(c, init)
        self.output = Linear(c.width, 1, init=init)
        self.options: dict[str, Any] = {"rounds": check_count("rounds", rounds, 1), "hints": list(hints)}

    def forward(self, memories: Sequence[Memory], dtype: Any, keys: Any = None) -> Tensor:
        """Return a relevance logit for each token, (T, 1)."""
        return self.output(widen(self.stack(pack(memories, keys), dtype)))

    def scores(self, memories: Sequence[Memory], dtype: Any) -> Tensor:
        """Return a score for each block of each memory: the mean of its tokens' probabilities."""
        offsets = offsets_of([memory.blocks for memory in memories])
        ids = join([np.where(m.owner < 0, offsets[-1], m.owner + at) for m, at in zip(memories, offsets)])
        probabilities = (-softplus(-self(memories, dtype))).exp()  # the sigmoid
        totals = sum_by(probabilities, ids=ids, count=offsets[-1] + 1)
        return (totals.reshape(-1) / np.bincount(ids, minlength=len(totals)).clip(1))[:-1]


def recall(blocks: TextBlocks, room: int, score: Scorer, rounds: int = 2, keep: int = 3) -> dict[int, float]:
    """Return the blocks that the task needs most, in the order of the text, with their scores."""
    z: list[int] = []
    for _ in range(rounds if sum(blocks.sizes) > room else 1):
        # Retrieval: each block outside is judged after those already held, so one clue can lead to the next.
        outside = np.setdiff1d(np.arange(len(blocks)), z)
        scores = np.zeros(len(blocks))
        if sum(blocks.sizes) > room:
            scores[outside] = np.fromiter((each[-1] for each in score([*z, int(n)] for n in outside)), float)
        z = blocks.best(scores, room, kept=z)
        # Rehearsal: the blocks are judged together. Decay: only the best stay, though the others may return.
        together = dict(zip(z, next(score([z])).tolist()))
        best_first = sorted(z, key=together.__getitem__, reverse=True)
        z = sorted(best_first[:keep])
    return together


# An answer is a span of a memory: from characters of the text to rows of the memory, and back.


def extents(document: Document, memory: Memory) -> np.ndarray:
    """Return the span of characters (L, 2) that each token covers, or -1 twice if it is in no block."""
    blocks = document.blocks
    spans = np.full((len(memory.ids), 2), -1)
    for index, n in enumerate(memory.blocks):
        text = blocks.text_of(n)
        starts = [*document.tokenizer.locate(text)[1], len(text)]
        rows = np.flatnonzero(memory.owner == index)[len(blocks.titles.get(n, ())) :]
        edges = blocks.cuts[n] + np.array(starts[: len(rows) + 1])
        spans[rows] = np.stack([edges[:-1], edges[1:]], axis=1)
    return spans


def rows_of(document: Document, memory: Memory, span: tuple[int, int]) -> np.ndarray:
    """Return the first and the last token of a span of characters, or nothing if the memory lacks it."""
    starts, ends = extents(document, memory).T
    rows = np.flatnonzero((starts >= 0) & (starts < span[1]) & (ends > span[0]))
    return rows[[0, -1]] if len(rows) else rows


def best_span(document: Document, memory: Memory, logits: np.ndarray) -> tuple[str, float]:
    """Return the likeliest unbroken span and its probability, given start and end logits (L, 2)."""
    starts, ends = extents(document, memory).T
    p = np.exp(logits - logits.max(axis=0))
    p /= p.sum(axis=0)
    run = np.cumsum(starts != np.append(-2, ends[:-1]))  # it changes at a gap
    rows = np.arange(len(p))
    is_unbroken = (run[:, None] == run) & (starts >= 0)  # (L, L), by first token and last token
    is_short = (rows[:, None] <= rows) & (rows < rows[:, None] + LONGEST_ANSWER)
    fits = is_unbroken & is_short
    answers = {word: float(p[row, 0] * p[row, 1]) for word, row in document.word_rows.items()}
    if fits.any():
        first, last = np.divmod(np.where(fits, p[:, :1] * p[:, 1], -1).argmax(), len(p))
        span = document.blocks.text[starts[first] : ends[last]].strip()
        answers[span] = max(float(p[first, 0] * p[last, 1]), answers.get(span, 0))
    return max(answers.items(), key=lambda answer: answer[1], default=("", 0.0))
