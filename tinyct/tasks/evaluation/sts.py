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


def evaluate_sts(encoder: Encoder, data: Any, *, progress: bool = False, **reading: Any) -> dict[str, float]:
    """Spearman's correlation times 100; alignment of the positive pairs; uniformity of all the texts.

    `data` is a path or a list of (text, text, score). The correlation is with the model's own measure.
    Positives are the top fifth of the range of scores, which on STS-B's 0 to 5 is 4 and above.
    """
    measures, _ = score_pairs(encoder, load_scored_pairs(data, **reading), progress)
    return measures


def score_pairs(encoder: Encoder, pairs: Pairs, progress: bool) -> tuple[dict[str, float], np.ndarray]:
    """Those measures; and (N, 2), each pair's similarity beside its score."""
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
    measures = {
        "spearman": 100 * spearman(predicted, scores),
        "alignment": alignment(Tensor(a[positive]), Tensor(b[positive])).item(),
        "uniformity": uniformity(Tensor(vectors)).item(),
    }
    return measures, np.stack([predicted, scores], axis=1)
