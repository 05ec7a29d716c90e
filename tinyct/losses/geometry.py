"""Alignment and uniformity (Wang and Isola 2020): the two things that a contrastive loss asks for.

Lower is better for both. Report them together, since an encoder that has collapsed aligns perfectly.
"""

import math

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.errors import TinyctError
from tinyct.losses.pairs import squared_distances, vectors


def alignment(a: Tensor, b: Tensor, alpha: float = 2) -> Tensor:
    """Return how near positives lie: the mean of |a_i - b_i| ** alpha, on the unit sphere."""
    a, b = vectors(a, b)
    return (squared_distances(a, b) ** (alpha / 2)).mean()


def uniformity(x: Tensor, t: float = 2) -> Tensor:
    """Return how evenly rows spread: log mean exp(-t |x_i - x_j| ** 2) over i != j, on the unit sphere."""
    (x,) = vectors(x)
    N = len(x)
    if N < 2:
        raise TinyctError("uniformity needs at least two rows")
    each = np.arange(N)  # every row is a group, so it leaves out only itself
    # On the sphere, -t |x_i - x_j| ** 2 = 2t x_i . x_j - 2t
    rows = similarity_logsumexp(x, scale=2 * t, groups=(each, each))  # (N,)
    return logsumexp(rows) - (2 * t + math.log(N * (N - 1)))


def align_uniform(a: Tensor, b: Tensor, *, alpha: float = 2, t: float = 2, weight: float = 1) -> Tensor:
    """Return alignment plus uniformity. A lone pair has nothing to spread from, and is only aligned."""
    if len(a) < 2:
        return alignment(a, b, alpha)
    spread = (uniformity(a, t) + uniformity(b, t)) / 2
    return alignment(a, b, alpha) + weight * spread
