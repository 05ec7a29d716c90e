"""Semantic textual similarity: do the encoder's cosines rank pairs as people did?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.data.rows import load_scored_pairs
from tinyct.losses import alignment, uniformity
from tinyct.models.encoder import Encoder
from tinyct.tasks.metrics import spearman
from tinyct.tasks.vectors import embed

Pairs = Sequence[tuple[str, str, float]]


def evaluate_sts(encoder: Encoder, data: Any, *, progress: bool = False, **reading: Any) -> dict[str, float]:
    """Spearman's correlation times 100; alignment of the positive pairs; uniformity of all the texts.

    `data` is a path or a list of (text, text, score).
    Positives are the top fifth of the range of scores, which on STS-B's 0 to 5 is 4 and above.
    """
    first, second, gold = zip(*load_scored_pairs(data, **reading))
    scores = np.array(gold, np.float64)
    vectors = embed(encoder, first + second, progress)
    a, b = np.split(vectors, 2)
    positive = scores >= scores.max() - np.ptp(scores) / 5
    # On the sphere, minus the squared distance ranks as the cosine does, and equal texts tie exactly.
    predicted = -((a - b) ** 2).sum(axis=1, dtype=np.float64)
    return {
        "spearman": 100 * spearman(predicted, scores),
        "alignment": alignment(Tensor(a[positive]), Tensor(b[positive])).item(),
        "uniformity": uniformity(Tensor(vectors)).item(),
    }
