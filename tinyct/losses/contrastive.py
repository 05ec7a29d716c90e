"""Pick the positive from among negatives: InfoNCE (van den Oord et al. 2018), NT-Xent (Chen et al. 2020), ...

Each is a cross-entropy over similarities s, with one right answer for each row:

    -log(exp(s_pos / t) / (exp(s_pos / t) + sum exp(s_neg / t))) = softplus(logsumexp(s_neg / t) - s_pos / t)

The second form needs only one number about all of a row's negatives, so no N x N matrix is kept.
"""

from collections.abc import Sequence

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, logsumexp, softplus, widen
from tinyct.autograd.layers import embedding, sum_by
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError
from tinyct.losses.pairs import Labels, above_zero, dots, numbered, stack, vectors


def info_nce(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.05,
    *,
    similarity: str = "cosine",
    groups: Labels | None = None,
    negatives: Tensor | None = None,
    negative_weight: float = 1.0,
) -> Tensor:
    """Row i of a (N, D) must pick row i out of b (N, D). One direction, N - 1 negatives.

    The N hard `negatives` are further candidates for every row. A row's own counts `negative_weight` times.
    `groups` then labels 2N rows: those of b, then the negatives.
    """
    views = [a, b] if negatives is None else [a, b, negatives]
    a, *candidates = vectors(*views, similarity=similarity)  # (N, D) each
    N = len(a)
    scale = 1 / above_zero("temperature", temperature)
    labels = numbered(groups, N * len(candidates))

    positive = dots(a, candidates[0]) * scale  # (N,): s_pos / t
    others = similarity_logsumexp(a, concatenate(*candidates), scale=scale, groups=(labels[:N], labels))
    losses = softplus(others - positive)  # (N,)

    if negatives is not None and above_zero("negative_weight", negative_weight) != 1:
        # If a row's own hard negative has probability p, counting it w times multiplies the softmax's
        # denominator by 1 + p (w - 1). One that is in the row's group was left out, and has p = 0.
        left_out = labels[:N] == labels[N:]  # (N,)
        log_p = dots(a, candidates[1]) * scale - positive - losses
        log_p = _masked_fill(log_p, left_out, 0)  # or exp could overflow
        p = _masked_fill(log_p.exp(), left_out, 0)
        losses = losses + (1 + p * (negative_weight - 1)).log()
    return losses.mean()


def nt_xent(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.1,
    *,
    similarity: str = "cosine",
    groups: Labels | None = None,
) -> Tensor:
    """Each of the 2N rows of both views must pick its other view. Symmetric, 2N - 2 negatives."""
    views = stack(a, b, groups, similarity)
    scale = 1 / above_zero("temperature", temperature)
    others = similarity_logsumexp(views.rows, scale=scale, groups=views.groups)  # (2N,)
    positive = views.positive * scale  # (2N,): s_pos / t
    return softplus(others - positive).mean()


def debiased(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.5,
    *,
    tau_plus: float = 0.1,
    more_views: Sequence[Tensor] = (),
    groups: Labels | None = None,
) -> Tensor:
    """NT-Xent, allowing that a share `tau_plus` of the K negatives are really positives (Chuang et al. 2020).

    With A the mean of exp(s / t) over a row's negatives, and B over its other view and `more_views`:

        g = max((A - tau_plus B) / (1 - tau_plus), exp(-1 / t));   loss = log(1 + K g / exp(s_pos / t))
    """
    if not 0 <= tau_plus < 1:
        raise TinyctError(f"tau_plus is at least 0 and below 1, not {tau_plus}")
    views = stack(a, b, groups)
    xp = array_module(views.rows.data)
    scale = 1 / above_zero("temperature", temperature)
    log_k = np.log(np.maximum(views.negatives, 1))  # (2N,)

    _, *more = vectors(a, *more_views)  # each must have the shape of a
    positives = [views.positive] + [dots(views.rows, concatenate(x, x)) for x in more]  # P of (2N,)
    columns = concatenate(*(s.reshape(-1, 1) for s in positives), axis=1)  # (2N, P)
    log_b = logsumexp(columns * scale) - np.log(len(positives))  # (2N,)
    log_a = similarity_logsumexp(views.rows, scale=scale, groups=views.groups) - log_k  # (2N,)

    peak = xp.maximum(log_a.data, log_b.data)  # taken out before exp and put back after log
    g = ((log_a - peak).exp() - tau_plus * (log_b - peak).exp()) / (1 - tau_plus)
    floor = xp.maximum(xp.exp(-scale - peak), 1e-30)
    floored = g.data <= floor
    log_g = _masked_fill(g, floored, 1).log() + peak  # there g may be negative, and have no log
    log_g = _masked_fill(log_g, floored, -scale)

    losses = softplus(log_g + log_k - views.positive * scale)  # (2N,)
    return _masked_fill(losses, views.negatives == 0, 0).mean()


def supervised_contrastive(x: Tensor, labels: Labels, temperature: float = 0.1) -> Tensor:
    """NT-Xent with every other row of a row's class as a positive in turn (Khosla et al. 2020).

    A row that is alone in its class is a negative for the others, and no anchor.
    """
    (x,) = vectors(x)  # (N, D)
    scale = 1 / above_zero("temperature", temperature)
    classes = numbered(labels, len(x), "labels")  # (N,)
    classmates = np.bincount(classes)[classes] - 1  # (N,): how many positives each row has
    anchors = np.count_nonzero(classmates)
    if anchors == 0:
        return widen(x).sum() * 0  # a zero that backward() still accepts

    # The mean of a row's similarities to its class is its similarity to their mean.
    class_sums = sum_by(widen(x), ids=classes, count=classes.max() + 1)  # (classes, D)
    classmate_sums = embedding(class_sums, ids=classes) - widen(x)  # (N, D)
    positive = dots(x, classmate_sums) / np.maximum(classmates, 1)  # (N,)

    each = np.arange(len(x))  # every row is a group, so it leaves out only itself
    losses = similarity_logsumexp(x, scale=scale, groups=(each, each)) - positive * scale  # (N,)
    weights = np.where(classmates > 0, 1 / anchors, 0)  # for the mean over the anchors
    return (losses * weights).sum()


def _masked_fill(x: Tensor, mask: Array, value: float) -> Tensor:
    """x, which is finite, with a constant in its place wherever `mask` is true. No gradient flows there."""
    return x * ~mask + mask * value
