"""Vectors (N, D) as points on a plane (N, 2)."""

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from tinyct.errors import TinyctError
from tinyct.tasks.embedding import as_vectors, unit_rows
from tinyct.tasks.search.knn import nearest

STEPS = 750
EARLY_STEPS = 250
EXAGGERATION = 12  # of P, in the early steps
BLOCK = 2**17  # pairs of points held at a time, few enough to stay in the cache


def pca(vectors: ArrayLike) -> np.ndarray:
    """Centre the vectors, and project them on the two directions in which they vary most."""
    x = as_vectors(vectors)
    x = x - x.mean(axis=0)
    top_two = np.s_[:, :-3:-1]  # eigh puts the largest eigenvalues last
    if len(x) > x.shape[1]:  # either product of x with itself holds the answer: take the smaller
        _, directions = np.linalg.eigh(x.T @ x)
        points = x @ directions[top_two]
    else:
        squares, directions = np.linalg.eigh(x @ x.T)
        points = (directions * np.sqrt(np.maximum(squares, 0)))[top_two]
    points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    farthest = points[np.abs(points).argmax(axis=0), [0, 1]]  # along each axis
    return points * np.sign(farthest)  # the same signs on any machine


def tsne(vectors: ArrayLike, *, perplexity: float = 30, progress: bool = False) -> np.ndarray:
    """Run t-SNE (van der Maaten and Hinton 2008) by cosine. It keeps neighbours near, not long distances.

    It minimises KL(P || Q), where P says which vectors are neighbours and Q_ij ~ 1 / (1 + |y_i - y_j|^2).
    Memory grows with N, and time with its square.
    """
    x = unit_rows(as_vectors(vectors))
    if not perplexity >= 1:
        raise TinyctError(f"perplexity should be at least 1, not {perplexity}")
    y = pca(x)
    if len(x) < 4 or not np.ptp(y[:, 0]):
        return y
    p, neighbours = affinities(x, min(perplexity, (len(x) - 1) / 3))
    start = y * (1e-4 / y[:, 0].std())
    y = start.copy()
    velocity = np.zeros_like(y)
    gains = np.ones_like(y)
    for step in tqdm(range(STEPS), "t-SNE", disable=None if progress else True, leave=False):
        # At first neighbours pull harder, so that clusters form while they can still pass each other.
        early = step < EARLY_STEPS
        pull = EXAGGERATION if early else 1
        momentum = 0.5 if early else 0.8
        if step == EARLY_STEPS:
            y += start  # data without clusters has been pulled into one point, and would stay there
        gradient = kl_gradient(y, pull * p, neighbours)
        steady = velocity * gradient < 0  # a coordinate that keeps its direction may go faster
        gains = np.where(steady, gains + 0.2, gains * 0.8).clip(0.01)
        velocity = momentum * velocity - len(x) / (4 * pull) * gains * gradient
        y += velocity
    return y


def affinities(x: np.ndarray, perplexity: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a Gaussian of this perplexity over each row's nearest rows, and those rows, both (N, K)."""
    K = int(min(3 * perplexity + 1, len(x) - 1))
    cosines, neighbours = nearest(x, x, K, exclude=np.arange(len(x)))
    distances = 2 * (cosines[:, :1] - cosines).astype(np.float64)  # squared, less the least of them
    log_precision = np.zeros((len(x), 1))
    for stride in 16 / 2 ** np.arange(30):  # bisection
        logits = -distances * np.exp(log_precision)
        total = np.exp(logits).sum(axis=1, keepdims=True)
        p = np.exp(logits) / total
        entropy = np.log(total) - (p * logits).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), stride, -stride)
    return p.astype(np.float32), neighbours


def kl_gradient(y: np.ndarray, p: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return 4 sum_j (P_ij - Q_ij) w_ij (y_i - y_j), for w = 1 / (1 + |y_i - y_j|^2), P = (p + p.T) / 2N."""
    n = len(y)
    across, up = np.ascontiguousarray(y.T)
    gaps = np.stack([across[:, None] - across[neighbours], up[:, None] - up[neighbours]])  # (2, N, K)
    pulls = gaps * (p / (2 * n) / (1 + (gaps**2).sum(axis=0)))
    pulled_back = [np.bincount(neighbours.ravel(), pull.ravel(), n) for pull in pulls]  # the part of p.T
    attraction = pulls.sum(axis=2) - pulled_back  # (2, N)

    # Every point pushes every other. One product gives 1 / w, as 1 + |y_i|^2 + |y_j|^2 - 2 y_i.y_j.
    squares = (y**2).sum(axis=1, keepdims=True)
    ones = np.ones((n, 1), y.dtype)
    left = np.hstack([1 + squares, ones, -2 * y])  # (N, 4)
    right = np.hstack([ones, squares, y])
    sums = np.empty_like(right)
    total = -float(n)  # of all w, leaving out w_ii = 1
    step = max(1, BLOCK // n)
    for start in range(0, n, step):
        w = 1 / (left[start : start + step] @ right.T)  # (n, N)
        total += float(w.sum())
        sums[start : start + step] = (w * w) @ right
    repulsion = (y * sums[:, :1] - sums[:, 2:]) / total
    return (4 * (attraction.T - repulsion)).astype(y.dtype)
