"""Tell each pair apart on its own, as true or noise. -log sigmoid(x) is softplus(-x)."""

import math

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import softplus, widen
from tinyct.autograd.similarity import similarity_softplus
from tinyct.backend import Array
from tinyct.errors import TinyctError
from tinyct.losses.margin import semi_hard_negatives
from tinyct.losses.pairs import Labels, above_zero, stack, vectors


def nce(scores: Tensor, log_q: float | Array) -> Tensor:
    """Noise-contrastive estimation (Gutmann and Hyvärinen 2010).

    Each row of `scores` (N, 1 + k) has the model's log-score f of a datum, then of k samples of noise.
    `log_q`, a number or an array like it, is their log-probability under the noise.

        d = f - log(k q);   loss = -log sigmoid(d_datum) - sum log sigmoid(-d_noise)
    """
    (scores,) = vectors(scores, similarity="dot")
    k = scores.shape[1] - 1
    if k < 1 or np.shape(log_q) not in ((), scores.shape):
        raise TinyctError("nce takes scores (N, 1 + k), k at least 1, and log_q of that shape or one number")
    d = widen(scores) - log_q - math.log(k)  # (N, 1 + k)
    signs = [-1] + [1] * k  # the datum, then the noise
    return softplus(d * signs).sum(axis=1).mean()


def nt_logistic(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.5,
    *,
    semi_hard: bool = False,
    margin: float = 0.4,
    groups: Labels | None = None,
) -> Tensor:
    """Return -log sigmoid(s_pos / t) - log sigmoid(-s_neg / t), over the 2N rows (Chen et al. 2020).

    The second term is a mean over the row's negatives, since their sum would swamp the first. With
    `semi_hard`, it is for the row's one semi-hard negative, if it has one.
    """
    views = stack(a, b, groups)
    scale = 1 / above_zero("temperature", temperature)
    if semi_hard:
        negative, found = semi_hard_negatives(views, margin)
        repelled = softplus(negative * scale) * found
    else:
        rows = widen(views.rows)
        repelled = similarity_softplus(rows, rows, scale=scale, groups=views.groups)
        repelled = repelled / np.maximum(views.negatives, 1)
    attracted = softplus(views.positive * -scale)  # (2N,)
    return (attracted + repelled).mean()
