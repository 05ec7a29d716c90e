"""CogLTX (Ding et al. 2020, "CogLTX: Applying BERT to Long Texts").

A few blocks of a long text are enough to solve its task. A judge learns which, and a reasoner solves the
task from those alone. Unless they are marked, a block is relevant if the reasoner does worse without it.

    loss = BCE(judge(token), its block is relevant) + CE(reasoner(memory), the label or the answer's ends)
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import concatenate, softplus, widen
from tinyct.autograd.layers import cross_entropy, pool
from tinyct.autograd.noise import fold
from tinyct.backend import array_module, to_host
from tinyct.data.long_documents import QAExample, Span
from tinyct.errors import TinyctError, check_count, warn
from tinyct.models.architectures.cogltx import Document, Memory, pack, rows_of
from tinyct.models.checkpoints.families import TRANSFORMER
from tinyct.models.sequence_classification import class_logits
from tinyct.nn.batch import join, offsets_of
from tinyct.objectives.base import Context, Defaults, Description, Objective
from tinyct.objectives.labels import classifier

RUNS = 3  # of blocks, from which the judge picks the reasoner's distractors


class CogLTXItem(NamedTuple):
    example: QAExample
    judged: list[Memory]  # blocks in a row; the relevant ones among others at random; and one alone
    relevant: np.ndarray  # for each block of the document
    memory: Memory  # the reasoner's: the relevant blocks, and those that the judge likes best
    key: int


@dataclass(eq=False)
class CogLTX(Objective):
    """Label a long text, or answer a question on it, from a few of its blocks; needs labels or answers."""

    rounds: int = 2  # of MemRecall, when predicting
    up: float = 0.2  # a block's level rises if the loss without it is this much higher,
    down: float = -0.05  # and falls if it is this much lower

    layouts = ("document",)
    defaults = Defaults(batch_size=8, max_length=512, lr=5e-5, epochs=3)
    kinds = (TRANSFORMER,)
    in_batch_negatives = False
    evaluator = "reasoner"

    def setup(self, context: Context) -> None:
        super().setup(context)
        encoder = self.encoder
        examples = context.examples
        is_new = "judge" not in encoder.heads
        hints = ["titles"]
        if any(each.label is None and (each.answer or "").lower() in ("yes", "no") for each in examples):
            hints.append("yes-no")
        self.documents = [Document(each.query, each.text, self.tokenize, hints) for each in examples]
        self.answers = [find_answer(example) for example in examples]
        if examples[0].label is not None:
            self.head, self.classes = classifier(context, len(examples[0].texts))
        else:
            lost = len([example for example in examples if not self.can_answer(example)])
            if lost == len(examples):
                raise TinyctError("no answer stands in its text, and the reasoner can only point at one")
            if lost:
                warn(f"{lost:,} of {len(examples):,} answers are not in the text, and teach only the judge")
            self.head = encoder.head("span", context.init)
            self.classes = {}
        self.judge = encoder.head("judge", context.init)
        self.judge.options = {"rounds": check_count("rounds", self.rounds, 1), "hints": hints}
        if is_new:
            self.judge.stack.load_state_dict(encoder.transformer.state_dict())
        encoder.max_seq_length = self.tokenize.max_length
        # A level for each block of each document, from -1 to 2. From 1 on it is relevant.
        self.levels = Tensor(join(list(first_levels(examples, self.documents))).astype(np.float32))
        self.offsets = offsets_of([document.blocks for document in self.documents])

    def word_row(self, example: QAExample) -> int | None:
        """Return the position of the answer in the example's memories if it is yes or no, or else None."""
        return self.documents[example.n].word_rows.get((example.answer or "").lower())

    def can_answer(self, example: QAExample) -> bool:
        return bool(self.answers[example.n]) or self.word_row(example) is not None

    def prepare(self, examples: Sequence[QAExample], keys: np.ndarray) -> list[CogLTXItem]:
        self.last = [self.make_item(example, key) for example, key in zip(examples, keys.tolist())]
        return self.last

    def make_item(self, example: QAExample, key: int) -> CogLTXItem:
        rng = np.random.default_rng(key)
        n = example.n
        document = self.documents[n]
        blocks = document.blocks
        room = document.room
        relevant = to_host(self.levels.data[self.offsets[n] : self.offsets[n + 1]]) >= 1
        runs = [document.memory(document.run_from(at)) for at in rng.integers(len(blocks) or 1, size=RUNS)]
        scores = rng.random(len(blocks)) - 1  # below any that the judge gives
        bonus = np.where(relevant, 2, 0)
        mixture = document.memory(blocks.best(scores + bonus, room))
        if sum(blocks.sizes) > room:
            with no_grad():
                judged = self.judge.scores(runs, self.encoder.dtype)
            scores[join([run.blocks for run in runs])] = to_host(judged.data)
        # The answer comes first, then the relevant blocks.
        priority = scores + bonus + np.where(blocks.overlaps(self.answers[n]), 4, 0)
        chosen = blocks.best(priority, room)
        # MemRecall's first round judges one block alone. Half the time, this is a relevant one.
        draws = rng.random(len(blocks)) + np.where(relevant, rng.integers(2), 0)
        memories = [runs[0], mixture, document.memory(np.argsort(-draws)[:1].tolist())]
        return CogLTXItem(example, memories, relevant, document.memory(chosen), key)

    def embed(self, batch: list[CogLTXItem]) -> tuple[Tensor, ...]:
        """Return each example's loss for the judge, and for the reasoner."""
        count = len(batch[0].judged)
        keys = fold(np.array([item.key for item in batch])[:, None], np.arange(count + 1))
        judged = [(memory, item.relevant) for item in batch for memory in item.judged]
        logits = self.judge([memory for memory, _ in judged], self.encoder.dtype, keys[:, :-1].ravel())
        is_relevant = join([np.append(relevant[m.blocks], False)[m.owner] for m, relevant in judged])  # (T,)
        bce = softplus(logits * np.where(is_relevant, -1, 1)[:, None])
        # The mean over the tokens of a memory's blocks, and over an example's memories.
        shares = np.concatenate([(m.owner >= 0) / max((m.owner >= 0).sum(), 1) / count for m, _ in judged])
        offsets = offsets_of([memory.ids for memory, _ in judged])[::count]
        judging = pool(bce, offsets=offsets, weights=shares)
        return judging, self.reason([(item.example, item.memory) for item in batch], keys[:, -1])

    def reason(self, cases: list[tuple[QAExample, Memory]], keys: Any = None) -> Tensor:
        """Return the reasoner's loss (N, 1) on each example, given that memory of it."""
        batch = pack([memory for _, memory in cases], keys)
        losses = []
        if self.classes:
            logits = class_logits(self.encoder, batch)
        else:
            logits = self.head(widen(self.encoder.transformer(batch, self.encoder.dtype)))
        for n, (example, memory) in enumerate(cases):
            if self.classes:
                scores = logits[n : n + 1]
                targets = np.array([self.classes[example.label or ""]])
            else:
                scores = logits[batch.offsets[n] : batch.offsets[n + 1]].T  # (2, L): start and end logits
                targets = self.answer_rows(example, memory)
            losses.append(cross_entropy(scores, targets=targets) if len(targets) else scores.sum() * 0)
        return concatenate(*(loss.reshape(1, 1) for loss in losses))

    def answer_rows(self, example: QAExample, memory: Memory) -> np.ndarray:
        """Return the positions of the answer's first and last token, or none if the memory lacks it."""
        if (row := self.word_row(example)) is not None:
            return np.array([row, row])
        return join([rows_of(self.documents[example.n], memory, span) for span in self.answers[example.n]])

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        return (embeddings[0] + embeddings[1]).mean()

    def after_step(self, step: int) -> None:
        """Intervention: take each block out of the memory in turn, without dropout, and see what it costs."""
        for example, _, _, memory, _ in self.last:
            if example.relevant or not (self.classes or self.can_answer(example)):
                continue
            document = self.documents[example.n]
            needed = document.blocks.overlaps(self.answers[example.n])
            tried = [n for n in memory.blocks if not needed[n]]
            without = [document.memory([n for n in memory.blocks if n != gone]) for gone in tried]
            with no_grad():
                losses = to_host(self.reason([(example, each) for each in (memory, *without)]).data)[:, 0]
            rise = losses[1:] - losses[0]
            xp = array_module(self.levels.data)
            rows = xp.asarray(self.offsets[example.n] + join([tried]))
            change = np.where(rise >= self.up, 1, 0) - np.where(rise <= self.down, 1, 0)
            self.levels.data[rows] = (self.levels.data[rows] + xp.asarray(change, np.float32)).clip(-1, 2)

    def describe(self, item: CogLTXItem) -> Description:
        blocks = self.documents[item.example.n].blocks
        for n in item.judged[1].blocks:
            relevance = "relevant" if item.relevant[n] else "irrelevant"
            yield f"judge block {n}", f"{relevance}: {blocks.text_of(n)}"
        yield "reasoner's input", self.spell(item.memory.ids)
        yield "predict", "its label"


# What is known, before any training, of which blocks matter.


def first_levels(examples: Sequence[QAExample], documents: list[Document]) -> Iterator[np.ndarray]:
    """Yield levels: 2 for a block that is marked or has the answer; without marks, 1 for the likeliest."""
    by_label = token_scores(examples, documents)
    for example, document in zip(examples, documents):
        blocks = document.blocks
        weights = by_label[example.label]
        levels = np.where(blocks.overlaps([*example.relevant, *find_answer(example)]), 2, 0)
        if not example.relevant:
            if document.query:
                scores = blocks.tfidf_similarity(*document.query)
            else:
                scores = np.array([max((weights[token] for token in ids), default=0) for ids in blocks])
            best = np.argsort(-scores, kind="stable")[:2]
            levels[[n for n in best if 2 * scores[n] >= scores[best[0]]]] += 1
        yield levels.clip(max=2)


def find_answer(example: QAExample) -> list[Span]:
    """Return one span where the answer stands as whole words, preferably in a marked sentence."""
    if example.label is not None or not example.answer or example.answer.lower() in ("yes", "no"):
        return []
    words = r"\s+".join(map(re.escape, example.answer.split()))
    pattern = re.compile(rf"(?<![a-z\d]){words}(?![a-z\d])", re.IGNORECASE)
    places = (pattern.search(example.text, *span) for span in (*example.relevant, (0, len(example.text))))
    return [found.span() for found in places if found][:1]


def token_scores(examples: Sequence[QAExample], documents: list[Document]) -> dict[Any, dict[int, float]]:
    """Return for each label and token how far above chance its texts hold it, over the root of chance."""
    document_counts: dict[Any, Counter[int]] = defaultdict(Counter)
    for example, document in zip(examples, documents):
        document_counts[example.label].update({token for ids in document.blocks for token in ids})
    sizes = Counter(example.label for example in examples)
    overall = {token: n / len(examples) for token, n in sum(document_counts.values(), Counter[int]()).items()}
    return {
        label: {
            token: (n / sizes[label] - overall[token]) / overall[token] ** 0.5 for token, n in counts.items()
        }
        for label, counts in document_counts.items()
    }
