"""Alignment and uniformity (Wang and Isola 2020): the two things that a contrastive loss asks for.

Lower is better for both. Report them together, since an encoder that has collapsed aligns perfectly.
"""

import math

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp, widen
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.errors import TinyctError
from tinyct.losses.contrastive import unit, unit_pairs


def alignment(a: Tensor, b: Tensor, alpha: float = 2) -> Tensor:
    """How near positives lie: the mean of |a_i - b_i| ** alpha, on the unit sphere."""
    a, b = unit_pairs(a, b)
    gap = widen(a) - widen(b)
    return ((gap * gap).sum(axis=1) ** (alpha / 2)).mean()


def uniformity(x: Tensor, t: float = 2) -> Tensor:
    """How evenly rows spread: log mean exp(-t |x_i - x_j| ** 2) over i != j, on the unit sphere."""
    x = unit(x)
    if len(x) < 2:
        raise TinyctError("uniformity needs at least two rows")
    each = np.arange(len(x))
    # On the sphere, |x_i - x_j| ** 2 = 2 - 2 x_i . x_j
    rows = similarity_logsumexp(x, x, scale=2 * t, groups=(each, each))
    return logsumexp(rows) - (2 * t + math.log(len(x) * (len(x) - 1)))
