"""k-means, seeded by k-means++ (Arthur and Vassilvitskii 2007): a new centre tends to be far from the rest.

N is the number of rows, D their width and K the number of clusters.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from tinyct.errors import TinyctError, check_count
from tinyct.tasks.embedding import as_vectors

STARTS = 10
STEPS = 100  # at most, from each start
BLOCK = 2**20  # distances held at a time


def kmeans(vectors: ArrayLike, clusters: int, *, seed: int = 0) -> np.ndarray:
    """Return each row's cluster (N,), from the best of ten starts. Cluster 0 is the largest, and so on."""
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
    """Return, for each cluster, the `count` rows nearest to its mean."""
    typical = []
    for cluster in range(assigned.max() + 1):
        rows = np.flatnonzero(assigned == cluster)
        distances = np.linalg.norm(x[rows] - x[rows].mean(axis=0), axis=1)
        typical.append(rows[np.argsort(distances, kind="stable")[:count]])
    return typical


def assign(x: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's cluster (N,), from the best of several starts."""
    steps = (step for _ in range(STARTS) for step in lloyd(x, seed_centres(x, clusters, rng)))
    _, assigned = min(steps, key=lambda step: step[0])  # the least squared error
    return assigned


def seed_centres(x: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return centres (K, D): rows drawn in proportion to their squared distance from the earlier ones.

    Each is the best of a few draws. With one draw, sparse vectors often get a centre that is near nothing.
    """
    squares = np.einsum("nd,nd->n", x, x)
    chosen: list[int] = []
    distances = np.full(len(x), np.inf)  # squared, from each row to its nearest centre
    probabilities = None  # uniform
    while len(chosen) < clusters:
        drawn = rng.choice(len(x), 2 + int(np.log(clusters)), p=probabilities)
        to_drawn = squares[drawn, None] - 2 * (x[drawn] @ x.T) + squares  # (draws, N)
        trials = to_drawn.clip(0, distances)  # what `distances` would become with each draw
        best = trials.sum(axis=1).argmin()
        chosen.append(drawn[best])
        distances = trials[best]
        probabilities = distances / distances.sum() if distances.any() else None
    return x[chosen]


def lloyd(x: np.ndarray, centres: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Assign rows to centres and move centres to means, in turn. Yields each squared error and assignment."""
    squares = np.einsum("nd,nd->n", x, x)
    step = max(1, BLOCK // len(centres))
    assigned = np.full(len(x), -1)
    for _ in range(STEPS):
        before = assigned
        assigned = np.empty_like(before)
        distances = squares.copy()
        sums = np.zeros(centres.shape)  # (K, D)
        for start in range(0, len(x), step):
            block = slice(start, start + step)
            partial = (centres**2).sum(axis=1) - 2 * (x[block] @ centres.T)  # (n, K), |x - c|^2 - |x|^2
            assigned[block] = partial.argmin(axis=1)
            distances[block] += partial.min(axis=1)
            one_hot = assigned[block] == np.arange(len(centres))[:, None]  # (K, n)
            sums += one_hot.astype(x.dtype) @ x[block]
        yield float(distances.sum(dtype=np.float64)), assigned
        if np.array_equal(assigned, before):
            return
        sizes = np.bincount(assigned, minlength=len(centres))
        centres = (sums / np.maximum(sizes, 1)[:, None]).astype(x.dtype)
        if empty := np.count_nonzero(sizes == 0):  # they start again at the rows that are served worst
            centres[sizes == 0] = x[np.argsort(-distances)[:empty]]
