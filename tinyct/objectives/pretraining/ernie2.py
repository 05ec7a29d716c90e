"""ERNIE 2.0 (Sun et al. 2019, arXiv:1907.12412).

Seven tasks, each with its own head and its own vector added to the input. They arrive one at a time, and
each stage keeps practising the earlier ones, so that the model learns a new task without forgetting the old.

    loss = CE(the step's task)

Adam counts steps for all weights at once, so the first updates of a head that arrives late are too large.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.errors import TinyctError, warn
from tinyct.nn.batch import join
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining import ernie
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at
from tinyct.text.pretraining.annotations import CAPITAL, TOKEN
from tinyct.text.pretraining.connectives import RELATIONS, Connectives
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Window, split

TASKS = ["mlm", "capital", "recurs", "reorder", "distance", "discourse", "relevance"]
ORDERS = [order for n in (1, 2, 3) for order in itertools.permutations(range(n))]
SCHEDULES = "continual", "sequential", "joint"


@functools.lru_cache(maxsize=1)
def timetable(tasks: int, steps: int, schedule: str) -> np.ndarray:
    """Return each step's task. All tasks get the same number of steps, to within one."""
    in_turns = np.arange(steps) % tasks
    if schedule == "joint":
        return in_turns
    if schedule == "sequential":
        return np.sort(in_turns)
    totals = np.bincount(in_turns, minlength=tasks)
    review = totals // (tasks + 1)  # in every later stage; a task's own stage has the rest
    stages = []
    for new in range(tasks):
        counts = [*review[:new], totals[new] - review[new] * (tasks - 1 - new)]
        spread = np.concatenate([(np.arange(count) + 0.5) / max(count, 1) for count in counts])
        stages.append(np.repeat(range(new + 1), counts)[np.argsort(spread, kind="stable")])
    return join(stages)


@dataclass(eq=False)
class ERNIE2(Pretraining):
    """Seven tasks on words, structure and meaning, learned one after another; needs a corpus."""

    head: str = "gelu"
    schedule: str = "continual"
    relevance: str | None = None  # files of labelled pairs, besides any in the data
    discourse: str | None = None

    parts = 3

    def extra_files(self) -> dict[str, str | None]:
        return {"relevance": self.relevance, "discourse": self.discourse}

    def setup(self, context: Context) -> None:
        super().setup(context)
        if self.schedule not in SCHEDULES:
            raise TinyctError(f"schedule is one of {', '.join(SCHEDULES)}, not {self.schedule!r}")
        self.heads["mlm"] = self.mlm_head(context, self.head)
        ernie.warn_of_derived_spans(self.corpus)
        tokenizer = self.encoder.tokenizer
        self.cased = tokenizer.encode("A") != tokenizer.encode("a")
        self.connectives = functools.cache(lambda corpus: Connectives(corpus, tokenizer))
        self.labels = {
            task: sorted({pair.label for pair in self.corpus.pairs.get(task, ())})
            for task in ("discourse", "relevance")
        }
        for task, count in self.class_counts().items():
            if count > 1:
                self.heads[task] = self.new_classifier(context, count)
            else:
                need = "the text has no capitals" if task == "capital" else f"give --set {task}=FILE"
                warn(f"the {task} task is left out: {need}")
        self.modes = list(self.heads)
        self.added = ernie.task_vectors(context, [task if task in self.modes else "" for task in TASKS])

    def class_counts(self) -> dict[str, int]:
        """Return the number of classes of each task but the first; under two if the data cannot teach it."""
        has_capitals = any((part["kind"] == CAPITAL).any() for _, part in self.corpus.parts())
        discourse = len(self.labels["discourse"])
        if discourse == 0 and len(self.connectives(self.corpus)):
            discourse = len(RELATIONS)
        relevance = len(self.labels["relevance"])
        if relevance in (1, 2):  # a random title is a class too
            relevance += 1
        counts = [2 if has_capitals else 0, 2, len(ORDERS), 3, discourse, relevance]
        return dict(zip(TASKS[1:], counts))

    def at_step(self, step: int, steps: int) -> None:
        task = timetable(len(self.modes), steps, self.schedule)[step] if step < steps else 0
        self.mode = self.modes[task]

    def sample(self, window: Window, rng: Random) -> Sample:
        if self.mode == "mlm":
            return ernie.knowledge_masked(self, window, ernie.STAGES[rng.integers(3)], rng)
        if self.mode in ("capital", "recurs"):  # an answer for each token
            tokens, answers = self.capital(window, rng) if self.mode == "capital" else self.recurs(window)
            tokens["name"] = answers  # so that they move with their tokens
            tokens, segments = self.add_special_tokens(tokens)
            targets = {self.mode: at(self.masker.is_ordinary[tokens["id"]], tokens["name"])}
        else:  # one for the sequence
            make = {"reorder": self.reorder, "distance": self.distance}.get(self.mode, self.labelled)
            *parts, label = make(window, rng)
            tokens, segments = self.add_special_tokens(*parts)
            targets = {} if label is None else {self.mode: self.at_cls(tokens, label)}
        return Sample(tokens["id"], segments, targets, extra=TASKS.index(self.mode))

    def predict(self, batch: list[Sample]) -> Predictions:
        h = ernie.states_with(self, self.added, batch)  # (T, C)
        return {self.mode: self.predict_task(self.mode, h, batch)}

    def capital(self, window: Window, rng: Random) -> tuple[np.ndarray, np.ndarray]:
        """Label each token by whether its word was capitalised. A cased model gets it in lower case."""
        tokens = np.concatenate(window.pair(rng))
        tokenizer = self.encoder.tokenizer
        ids: list[int] = []
        answers: list[bool] = []
        for start, stop in self.masker.words(tokens):
            word = tokens["id"][start:stop].tolist()
            is_capital = tokens["kind"][start] == CAPITAL
            if is_capital and self.cased:
                word, _ = tokenizer.locate(tokenizer.decode(word).lower())
            ids += word
            answers += [is_capital] * len(word)
        room = self.room(tokenizer, self.tokenize.max_length)
        return unmarked(ids[:room]), np.array(answers[:room])

    def recurs(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Label each token by whether it is also elsewhere in its document, as a topic's words are."""
        tokens = window.tokens.copy()
        others = [window.around(4096, 0)["id"][: -len(tokens)], window.around(0, 4096)["id"][len(tokens) :]]
        return tokens, np.isin(tokens["id"], join(others))

    def reorder(self, window: Window, rng: Random) -> tuple[Any, ...]:
        label = int(rng.integers(len(ORDERS)))
        parts = split(np.concatenate(window.pair(rng)), len(ORDERS[label]), rng)
        return *(parts[n] for n in ORDERS[label]), label

    def distance(self, window: Window, rng: Random) -> tuple[Any, ...]:
        """Draw two segments and a label: 0 for neighbours, 1 for the same document, 2 for another."""
        first, second = window.pair(rng)
        label = int(rng.integers(3))
        document = window.document
        if label == 1 and len(document) > 3:
            gap = rng.integers(2, len(document) - 1)
            other = document[(window.n - document.start + gap) % len(document)]
            return window.tokens, window.of[other].tokens, 1
        return (first, window.elsewhere(rng).pair(rng)[1], 2) if label == 2 else (first, second, 0)

    def labelled(self, window: Window, rng: Random) -> tuple[Any, ...]:
        """Draw one of the user's pairs. Relevance gets a third class, a random title, unless it has three."""
        corpus: Corpus = window.of.corpus
        labels = self.labels[self.mode]
        pairs = corpus.pairs.get(self.mode)
        room = self.room(self.encoder.tokenizer, self.tokenize.max_length) // 2
        if not labels and (found := self.connectives(corpus)):
            return found.pair(int(rng.integers(len(found))), room)
        if not labels or not pairs:  # held-out text may have none
            return window.tokens, None
        pair, other = (pairs[n] for n in rng.integers(len(pairs), size=2))
        label = labels.index(pair.label) if pair.label in labels else None
        has_random_class = self.mode == "relevance" and len(labels) < 3
        if has_random_class and other.first != pair.first and rng.random() < 1 / 3:
            pair = pair._replace(second=other.second)
            label = len(labels)
        first = unmarked(self.tokenize.encode_without_special_tokens(pair.first, room))
        second = unmarked(self.tokenize.encode_without_special_tokens(pair.second, room))
        return first, second, label

    def class_names(self, task: str) -> Sequence[str]:
        if self.labels.get(task):
            return [*self.labels[task], "unrelated"]
        if task == "reorder":
            return [" ".join(str(n + 1) for n in order) for order in ORDERS]
        return list(RELATIONS) if task == "discourse" else super().class_names(task)


def unmarked(ids: list[int]) -> np.ndarray:
    tokens = np.zeros(len(ids), TOKEN)
    tokens["id"] = ids
    return tokens
