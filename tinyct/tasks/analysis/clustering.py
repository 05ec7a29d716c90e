"""Clusters of vectors, by the k-means of tasks/analysis/kmeans.py."""

import numpy as np
from numpy.typing import ArrayLike

from tinyct.errors import TinyctError, check_count
from tinyct.tasks.analysis.kmeans import assign
from tinyct.tasks.embedding import as_vectors


def kmeans(vectors: ArrayLike, clusters: int, *, seed: int = 0) -> np.ndarray:
    """Each row's cluster (N,), from the best of ten starts. They are numbered from 0, the largest first."""
    x = as_vectors(vectors)
    check_clusters(clusters, len(x))
    rng = np.random.default_rng(check_count("seed", seed, 0))
    assigned = assign(x - x.mean(axis=0), clusters, rng)
    largest_first = np.argsort(-np.bincount(assigned), kind="stable")
    new_numbers = np.argsort(largest_first)
    return new_numbers[assigned]


def check_clusters(clusters: int, rows: int) -> None:
    if check_count("clusters", clusters, 1) > rows:
        raise TinyctError(f"cannot make {clusters:,} clusters of {rows:,} rows")


def typical_rows(x: np.ndarray, assigned: np.ndarray, count: int) -> list[np.ndarray]:
    """For each cluster, the `count` rows nearest to its mean."""
    typical = []
    for cluster in range(assigned.max() + 1):
        rows = np.flatnonzero(assigned == cluster)
        distances = np.linalg.norm(x[rows] - x[rows].mean(axis=0), axis=1)
        typical.append(rows[np.argsort(distances, kind="stable")[:count]])
    return typical
