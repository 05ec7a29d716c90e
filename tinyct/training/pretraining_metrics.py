"""How well pretraining's tasks are done on unseen text, beside a rule that ignores the context."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import no_grad
from tinyct.autograd.basic import widen
from tinyct.autograd.noise import fold
from tinyct.backend import to_host
from tinyct.models.heads import Classifier, LinearHead
from tinyct.objectives.pretraining.base import Pretraining, Sample, pack, targets_of

MAX_WINDOWS = 1024  # they are spread evenly over the text
BATCH = 16
# Copying the input helps in these tasks, so the targets where it cannot are also scored alone.
UNCOPIED = {"mlm": "masked", "word_order": "moved"}


class Targets(NamedTuple):
    """The scored targets of one task. Each field has the shape (targets,)."""

    answer: np.ndarray
    shown: np.ndarray  # the token that stands in the answer's place in the input; -1 for none, or [MASK]
    loss: np.ndarray
    is_right: np.ndarray
    share: np.ndarray  # of its batch's targets, those with the same answer
    is_commonest: np.ndarray  # whether that is its batch's commonest answer

    def where(self, chosen: np.ndarray) -> "Targets":
        return Targets(*(column[chosen] for column in self))


def evaluate_pretraining(
    objective: Pretraining, examples: Sequence[Any]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Return each task's loss and accuracy (0 to 100) beside the baseline's, and each target's loss."""
    result: dict[str, float] = {}
    losses = {}
    for name, task, targets in _scored_tasks(objective, examples):
        if len(targets.answer) == 0:
            continue
        losses[f"{name}_loss"] = targets.loss
        probability, is_right = _baseline(objective, task, targets)
        result[f"{name}_loss"] = float(targets.loss.mean(dtype=np.float64))
        result[f"{name}_accuracy"] = float(100 * targets.is_right.mean())
        result[f"{name}_baseline_loss"] = float(-np.log(probability).mean())
        result[f"{name}_baseline_accuracy"] = float(100 * is_right.mean())
    return result, losses


def _scored_tasks(objective: Pretraining, examples: Sequence[Any]) -> Iterator[tuple[str, str, Targets]]:
    """Yield a name, the task and its targets. A task in UNCOPIED first yields its uncopyable targets."""
    rows = np.unique(np.linspace(0, len(examples) - 1, MAX_WINDOWS).astype(int))
    for mode in objective.modes:
        objective.mode = mode
        parts = defaultdict(list)
        for some in np.array_split(rows, math.ceil(len(rows) / BATCH)):
            batch = objective.prepare([examples[n] for n in some], fold(0, some))
            for task, targets in _score(objective, batch):
                parts[task].append(targets)
        for task in parts:
            name = task if mode in ("", task) else f"{mode}_{task}"
            targets = Targets(*map(np.concatenate, zip(*parts[task])))
            if task in UNCOPIED:
                chosen = targets.shown < 0 if task == "mlm" else targets.shown != targets.answer
                yield f"{name}_{UNCOPIED[task]}", task, targets.where(chosen)
            yield name, task, targets


def _score(objective: Pretraining, batch: list[Sample]) -> Iterator[tuple[str, Targets]]:
    with no_grad():
        predictions = objective.predict([sample._replace(key=None) for sample in batch])
    for task, (logits, answers) in predictions.items():
        if len(answers) == 0:
            continue
        x = to_host(widen(logits).data)
        x = x - x.max(axis=1, keepdims=True)
        loss = np.log(np.exp(x).sum(axis=1)) - x[np.arange(len(x)), answers]
        shown = np.full(len(answers), -1)
        if task in UNCOPIED:
            ids = pack(batch).ids[targets_of(task, batch)[0]]
            shown = np.where(ids == objective.masker.mask_id, -1, ids)
        shares = np.bincount(answers) / len(answers)
        predicts_tokens = isinstance(objective.heads[task], LinearHead)
        guesses = x.argmax(axis=1)
        if predicts_tokens:  # only ordinary tokens are scored, so the model guesses among those alone
            ordinary = np.flatnonzero(objective.masker.is_ordinary)
            guesses = ordinary[x[:, ordinary].argmax(axis=1)]
        is_commonest = answers == shares.argmax()
        targets = Targets(answers, shown, loss, guesses == answers, shares[answers], is_commonest)
        if predicts_tokens:
            targets = targets.where(objective.masker.is_ordinary[answers])
        yield task, targets


def _baseline(objective: Pretraining, task: str, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability that the baseline gives each answer, and whether its guess is right."""
    head = objective.heads[task]
    if isinstance(head, LinearHead):
        return _unigram_baseline(objective, targets)
    if isinstance(head, Classifier):  # the labels' frequencies among these very targets
        shares = np.bincount(targets.answer) / len(targets.answer)
        return shares[targets.answer], targets.answer == shares.argmax()
    return targets.share, targets.is_commonest  # a choice among the batch's entities


def _unigram_baseline(objective: Pretraining, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """Predict by unigram frequency, and copy a visible token as often as copying is right."""
    unigram = objective.unigram()
    commonest = max(objective.masker.ordinary, key=unigram.__getitem__)
    is_shown = targets.shown >= 0
    is_copy = targets.shown == targets.answer
    trust = np.where(is_shown, is_copy.sum() / max(is_shown.sum(), 1), 0)  # (targets,)
    probability = np.where(is_copy, trust, 0) + (1 - trust) * unigram[targets.answer]
    guess = np.where(trust > unigram[commonest], targets.shown, commonest)
    return probability, guess == targets.answer
