"""Outliers (Sun et al. 2022): a row is an outlier if even its fifth-nearest normal row is far."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tinyct.errors import TinyctError, check_count
from tinyct.tasks.embedding import as_vectors, unit_rows
from tinyct.tasks.search.knn import nearest


def outlier_scores(vectors: ArrayLike, normal: ArrayLike | None = None, *, neighbours: int = 5) -> np.ndarray:
    """Return (N,): each row's cosine distance to its k-th neighbour in `normal`, or among the rest."""
    x = unit_rows(as_vectors(vectors))
    if normal is None:
        if len(x) < 2:
            raise TinyctError("a row can only be an outlier among others: there must be at least two")
        corpus = x
        exclude = np.arange(len(x))  # a row is not its own neighbour
        available = len(x) - 1
    else:
        corpus = unit_rows(as_vectors(normal, like=x))
        exclude = None
        available = len(corpus)
    top = min(check_count("neighbours", neighbours, 1), available)
    scores, _ = nearest(x, corpus, top, exclude)
    return np.maximum(1 - scores[:, -1], 0)


def threshold(normal: np.ndarray, neighbours: int) -> float:
    """Return the score that 95% of normal rows stay within, each being held out from the rest in turn."""
    return float(np.percentile(outlier_scores(normal, neighbours=neighbours), 95))


def outlier_labels(labels: Sequence[str], normal_labels: Sequence[str]) -> list[str]:
    """Return the labels that no normal row has; or, without normal labels, the rarer of two."""
    counts = Counter(sorted(filter(None, labels)))
    if any(normal_labels):
        return sorted(counts.keys() - set(normal_labels))
    if len(counts) != 2:
        return []
    rarer, _ = counts.most_common()[1]
    return [rarer]
