"""How well pretraining's tasks are done on unseen text, beside a model that ignores its input."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.autograd import no_grad
from tinyct.autograd.basic import widen
from tinyct.autograd.noise import fold
from tinyct.backend import to_host
from tinyct.models.heads import Classifier, LinearHead
from tinyct.objectives.pretraining import Pretraining

MOST, BATCH = 1024, 16  # windows, spread evenly over the text


def evaluate_pretraining(
    objective: Pretraining, examples: Sequence[Any]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """For each task: its loss and accuracy (0 to 100), and those of the baseline; and each target's loss.

    For tokens the baseline is their frequency in the training text, and special tokens are not scored.
    For labels it is their frequency among these very targets.
    """
    rows = np.unique(np.linspace(0, len(examples) - 1, MOST).astype(int))
    unigram = objective.unigram()
    commonest = max(objective.masker.ordinary, key=unigram.__getitem__)
    scores: dict[str, list[np.ndarray]] = defaultdict(list)
    labels: dict[str, Counter[int]] = defaultdict(Counter)
    for mode in objective.modes:
        objective.mode = mode
        for some in np.array_split(rows, math.ceil(len(rows) / BATCH)):
            batch = objective.prepare([examples[n] for n in some], fold(0, some))
            with no_grad():
                predictions = objective.predict([sample._replace(key=None) for sample in batch])
            for task, (logits, answers) in predictions.items():
                if len(answers) == 0:
                    continue
                name = task if mode in ("", task) else f"{mode}_{task}"
                x = to_host(widen(logits).data)
                head = objective.heads[task]
                if isinstance(head, LinearHead):  # its answers are tokens
                    ordinary = objective.masker.is_ordinary[answers]
                    scores[name].append(_scores(x[ordinary], answers[ordinary], unigram, commonest))
                    continue
                prior = np.bincount(answers) / len(answers)
                scores[name].append(_scores(x, answers, prior, prior.argmax()))
                if isinstance(head, Classifier):
                    labels[name].update(answers.tolist())

    result: dict[str, float] = {}
    losses = {}
    for name, parts in scores.items():
        table = np.concatenate(parts)
        if len(table) == 0:
            continue
        losses[f"{name}_loss"] = table[:, 0]
        means = table.mean(axis=0).tolist()
        if name in labels:  # they mean the same in every batch, unlike a choice among the batch's entities
            shares = np.array([*labels[name].values()]) / len(table)
            means[2:] = float(-shares @ np.log(shares)), float(100 * shares.max())
        keys = "loss", "accuracy", "baseline_loss", "baseline_accuracy"
        result |= {f"{name}_{key}": mean for key, mean in zip(keys, means)}
    return result, losses


def _scores(logits: np.ndarray, answers: np.ndarray, prior: np.ndarray, usual: Any) -> np.ndarray:
    """(targets, 4): the loss and the accuracy; and those of the `prior`, and of always saying `usual`."""
    x = logits - logits.max(axis=1, keepdims=True)
    loss = np.log(np.exp(x).sum(axis=1)) - x[np.arange(len(x)), answers]
    accuracy = 100 * (x.argmax(axis=1) == answers)
    return np.stack([loss, accuracy, -np.log(prior[answers]), 100 * (usual == answers)], axis=1)
