"""Probabilities from logits, and scores of agreement with people's judgements, from 0 (or -1) to 1."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    p = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return p / p.sum(axis=-1, keepdims=True)


def percentages(scores: Mapping[str, Any]) -> dict[str, float]:
    """Of each measure, the mean of its items' scores, times 100."""
    return {name: 100 * float(np.mean(values)) for name, values in scores.items()}


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """The correlation of ranks; 0 if either side is constant."""
    x, y = _centred_ranks(x), _centred_ranks(y)
    spread = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / spread) if spread else 0.0


def ndcg(found: list[float], gains: Iterable[float], top: int) -> float:
    """Give the discounted cumulative gain of a ranking, as a share of the best that `gains` allow."""

    def dcg(ranked: list[float]) -> float:
        return float(np.sum(ranked / np.log2(2 + np.arange(len(ranked)))))

    return dcg(found) / dcg(sorted(gains, reverse=True)[:top]) if any(found) else 0.0


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The probability that a positive outscores a negative, a tie counting half. It needs some of each."""
    return float(0.5 + _centred_ranks(scores)[positive].mean() / np.count_nonzero(~positive))


def nmi(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    """Normalised mutual information of two groupings, 2 I(a; b) / (H(a) + H(b)); 1 if neither divides."""
    x, y = number_classes(a), number_classes(b)
    entropies = _entropy(x) + _entropy(y)
    if entropies == 0:
        return 1.0
    joint_entropy = _entropy(x * len(y) + y)  # each pair of classes has a number of its own
    return max(0.0, 2 * (entropies - joint_entropy) / entropies)


def number_classes(labels: Iterable[Hashable]) -> np.ndarray:
    """Each label as a number from 0, in the order of first appearance."""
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
