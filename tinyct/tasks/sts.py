"""Semantic textual similarity: do the encoder's cosines rank pairs as people did?"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctWarning
from tinyct.losses import alignment, uniformity
from tinyct.models.encoder import Encoder

Pairs = Sequence[tuple[str, str, float]]


def evaluate_sts(
    encoder: Encoder, pairs: Pairs, track: Callable[[Any], Iterable[Any]] = iter
) -> dict[str, float]:
    """Spearman's correlation times 100; alignment of the positive pairs; uniformity of all the texts.

    Positives are the top fifth of the range of scores, which on STS-B's 0 to 5 is 4 and above.
    """
    first, second, gold = zip(*pairs)
    scores = np.array(gold, np.float64)
    vectors = np.concatenate([*track(encoder.stream(first + second, unit=True))])
    a, b = np.split(vectors, 2)
    positive = scores >= scores.max() - np.ptp(scores) / 5
    # On the sphere, minus the squared distance ranks as the cosine does, and equal texts tie exactly.
    return {
        "spearman": 100 * spearman(-((a - b) ** 2).sum(axis=1, dtype=np.float64), scores),
        "alignment": alignment(Tensor(a[positive]), Tensor(b[positive])).item(),
        "uniformity": uniformity(Tensor(vectors)).item(),
    }


def repeated(encoder: Encoder, pairs: Pairs) -> Callable[[], dict[str, float]]:
    """An evaluation to run again and again, which reports truncation only the first time."""
    calls = 0

    def evaluate() -> dict[str, float]:
        nonlocal calls
        calls += 1
        with warnings.catch_warnings():
            if calls > 1:
                warnings.filterwarnings("ignore", "truncated", TinyctWarning)
            return evaluate_sts(encoder, pairs)

    return evaluate


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """The correlation of ranks; 0 if either side is constant."""
    x, y = _centred_ranks(x), _centred_ranks(y)
    spread = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / spread) if spread else 0.0


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[which]  # ties share the mean of their ranks
    return ranks - ranks.mean()
