"""Semantic textual similarity: do the encoder's similarities rank pairs as people did?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.data.examples import load_scored_pairs
from tinyct.losses import alignment, uniformity
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import embed, similarity_of, unit_rows
from tinyct.tasks.evaluation.metrics import spearman
from tinyct.tasks.search.knn import pair_scores

Pairs = Sequence[tuple[str, str, float]]


def evaluate_sts(
    encoder: Encoder, data: Any, *, progress: bool = False, **read_options: Any
) -> dict[str, float]:
    """Return Spearman's correlation times 100, the positive pairs' alignment, and all texts' uniformity.

    `data` is a path or a list of (text, text, score). Pairs are compared by the model's similarity.
    Positives are the top fifth of the range of scores, which on STS-B's 0 to 5 is 4 and above.
    """
    metrics, _ = score_pairs(encoder, load_scored_pairs(data, **read_options), progress)
    return metrics


def score_pairs(encoder: Encoder, pairs: Pairs, progress: bool) -> tuple[dict[str, float], np.ndarray]:
    """Return the metrics of `evaluate_sts`, and each pair's similarity beside its gold score (N, 2)."""
    first, second, gold = zip(*pairs)
    scores = np.array(gold, np.float64)
    similarity = similarity_of(encoder)
    vectors = embed(encoder, first + second, progress, unit=similarity == "cosine")
    a, b = np.split(vectors, 2)
    if similarity == "cosine":
        # On the sphere, minus the squared distance ranks as the cosine does, and equal texts tie exactly.
        predicted = -((a - b) ** 2).sum(axis=1, dtype=np.float64)
    else:
        predicted = pair_scores(a, b, similarity)
        vectors = unit_rows(vectors)  # alignment and uniformity are measured on the sphere
        a, b = np.split(vectors, 2)
    positive = scores >= scores.max() - np.ptp(scores) / 5
    metrics = {
        "spearman": 100 * spearman(predicted, scores),
        "alignment": alignment(Tensor(a[positive]), Tensor(b[positive])).item(),
        "uniformity": uniformity(Tensor(vectors)).item(),
    }
    return metrics, np.stack([predicted, scores], axis=1)
