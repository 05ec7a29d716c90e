"""Pick the positive out of a crowd: InfoNCE (van den Oord et al. 2018), NT-Xent (Chen et al. 2020) and kin.

Each is a cross-entropy over similarities s, with one right answer for each row:

    -log(exp(s_pos / t) / (exp(s_pos / t) + sum exp(s_neg / t))) = softplus(logsumexp(s_neg / t) - s_pos / t)

The second form needs only one number about all of a row's negatives, so no N x N matrix is kept.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, logsumexp, softplus, widen
from tinyct.autograd.layers import embedding, sum_by
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.backend import array_module
from tinyct.errors import TinyctError
from tinyct.losses.pairs import above_zero, dots, numbered, stack, vectors


def info_nce(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.05,
    *,
    similarity: str = "cosine",
    groups: Any = None,
    negatives: Tensor | None = None,
    negative_weight: float = 1.0,
) -> Tensor:
    """Row i of a (N, D) must pick row i out of b (N, D). One direction, N - 1 negatives.

    All N hard `negatives` join the crowd, a row's own `negative_weight` times. `groups` then labels 2N rows.
    """
    a, *crowd = vectors(a, b, *([] if negatives is None else [negatives]), similarity=similarity)
    N, scale = len(a), 1 / above_zero("temperature", temperature)
    labels, positive = numbered(groups, N * len(crowd)), dots(a, crowd[0]) * scale
    others = similarity_logsumexp(a, concatenate(*crowd), scale=scale, groups=(labels[:N], labels))
    losses = softplus(others - positive)
    if negatives is not None and above_zero("negative_weight", negative_weight) != 1:
        counts = labels[:N] != labels[N:]
        share = ((dots(a, crowd[1]) * scale - positive - losses) * counts).exp() * counts  # of the softmax
        losses = losses + (1 + share * (negative_weight - 1)).log()
    return losses.mean()


def nt_xent(
    a: Tensor, b: Tensor, temperature: float = 0.1, *, similarity: str = "cosine", groups: Any = None
) -> Tensor:
    """Each of the 2N rows of both views must pick its other view. Symmetric, 2N - 2 negatives."""
    rows, positive, groups, _ = stack(a, b, groups, similarity)
    scale = 1 / above_zero("temperature", temperature)
    return softplus(similarity_logsumexp(rows, scale=scale, groups=groups) - positive * scale).mean()


def debiased(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.5,
    *,
    tau_plus: float = 0.1,
    more_views: Sequence[Tensor] = (),
    groups: Any = None,
) -> Tensor:
    """NT-Xent, allowing that a share `tau_plus` of the K negatives are really positives (Chuang et al. 2020).

    With A the mean of exp(s / t) over a row's negatives, and B over its other view and `more_views`:

        g = max((A - tau_plus B) / (1 - tau_plus), exp(-1 / t));   loss = log(1 + K g / exp(s_pos / t))
    """
    if not 0 <= tau_plus < 1:
        raise TinyctError(f"tau_plus is at least 0 and below 1, not {tau_plus}")
    rows, positive, groups, K = stack(a, b, groups)
    xp, scale = array_module(rows.data), 1 / above_zero("temperature", temperature)
    positives = [positive, *(dots(rows, concatenate(x, x)) for x in vectors(a, *more_views)[1:])]
    log_b = logsumexp(concatenate(*(s.reshape(-1, 1) for s in positives), axis=1) * scale)
    log_b = log_b - np.log(len(positives))
    log_a = similarity_logsumexp(rows, scale=scale, groups=groups) - np.log(np.maximum(K, 1))

    peak = xp.maximum(log_a.data, log_b.data)  # taken out before exp and put back after log
    g = ((log_a - peak).exp() - tau_plus * (log_b - peak).exp()) / (1 - tau_plus)
    floored = g.data <= xp.maximum(xp.exp(-scale - peak), 1e-30)
    log_g = ((g * ~floored + floored).log() + peak) * ~floored - floored * scale
    return (softplus(log_g + np.log(np.maximum(K, 1)) - positive * scale) * (K > 0)).mean()


def supervised_contrastive(x: Tensor, labels: Any, temperature: float = 0.1) -> Tensor:
    """NT-Xent with every other row of a row's class as a positive in turn (Khosla et al. 2020).

    A row that is alone in its class is a negative for the others, and no anchor.
    """
    (x,), scale = vectors(x), 1 / above_zero("temperature", temperature)
    labels, each = numbered(labels, len(x), "labels"), np.arange(len(x))
    others = np.bincount(labels)[labels] - 1
    if not others.any():
        return widen(x).sum() * 0
    # The mean of a row's similarities to its class is its similarity to their mean.
    totals = embedding(sum_by(widen(x), ids=labels, count=labels.max() + 1), ids=labels)
    positive = dots(x, totals - widen(x)) / np.maximum(others, 1)
    losses = similarity_logsumexp(x, scale=scale, groups=(each, each)) - positive * scale
    return (losses * ((others > 0) / np.count_nonzero(others))).sum()
