"""Probabilities from logits, and scores of agreement with people's judgements, from 0 (or -1) to 1."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    p = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return p / p.sum(axis=-1, keepdims=True)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def percentages(scores: Mapping[str, Any]) -> dict[str, float]:
    """Return each metric's mean over its items, times 100."""
    return {name: 100 * float(np.mean(values)) for name, values in scores.items()}


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """Return the correlation of the ranks of x and y, or 0 if either is constant."""
    x, y = _centred_ranks(x), _centred_ranks(y)
    spread = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / spread) if spread else 0.0


def ndcg(ranked_gains: list[float], gains: Iterable[float], top: int) -> float:
    """Return the discounted cumulative gain of a ranking, as a share of the best that `gains` allow."""

    def dcg(ranked: list[float]) -> float:
        return float(np.sum(ranked / np.log2(2 + np.arange(len(ranked)))))

    return dcg(ranked_gains) / dcg(sorted(gains, reverse=True)[:top]) if any(ranked_gains) else 0.0


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """Return the probability that a positive outscores a negative, a tie counting half. Both must occur."""
    return float(0.5 + _centred_ranks(scores)[positive].mean() / np.count_nonzero(~positive))


def nmi(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    """Return the normalised mutual information, 2 I(a; b) / (H(a) + H(b)), or 1 if both are constant."""
    x, y = number_classes(a), number_classes(b)
    entropies = _entropy(x) + _entropy(y)
    if entropies == 0:
        return 1.0
    joint_entropy = _entropy(x * len(y) + y)  # each pair of classes has a number of its own
    return max(0.0, 2 * (entropies - joint_entropy) / entropies)


def number_classes(labels: Iterable[Hashable]) -> np.ndarray:
    """Return each label as a number from 0, in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)


def _entropy(classes: np.ndarray) -> float:
    _, counts = np.unique(classes, return_counts=True)
    shares = counts / len(classes)
    return float(-shares @ np.log(shares))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[which]  # ties share the mean of their ranks
    return ranks - ranks.mean()
