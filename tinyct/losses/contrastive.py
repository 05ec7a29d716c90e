"""Pick the positive from among negatives: InfoNCE (van den Oord et al. 2018), NT-Xent (Chen et al. 2020), ...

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
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError
from tinyct.losses import pairs
from tinyct.losses.pairs import Labels, above_zero, dots, owned_vectors, rows_of, stack, vectors


def info_nce(
    a: Tensor,
    b: Tensor,
    temperature: float = 0.05,
    *,
    similarity: str = "cosine",
    groups: Labels | None = None,
    negatives: Tensor | None = None,
    negative_weight: float = 1.0,
    positive_rows: Any = None,
    negative_rows: Any = None,
) -> Tensor:
    """Row i of a (N, D) must pick row i out of b (N, D). One direction, N - 1 negatives.

    Hard `negatives` are further candidates for every row, and a row's own count `negative_weight` times.
    `groups` labels the vectors of b, then those of the negatives.

    For several of either to a row, give (N, K, D); or (M, D), with each one's row in `positive_rows` or
    `negative_rows`. Each positive is then picked in turn, with the row's other positives left out.
    """
    (a,) = vectors(a, similarity=similarity)  # (N, D)
    b, positive_rows = owned_vectors(b, positive_rows, a, similarity, "positive_rows")  # (P, D); mostly P = N
    candidates = b
    if negatives is not None:
        negatives, negative_rows = owned_vectors(negatives, negative_rows, a, similarity, "negative_rows")
        candidates = concatenate(b, negatives)  # (P + M, D)
    own, labels = pairs.row_groups(groups, positive_rows, len(a), len(candidates))  # (N,) and (P + M,)
    scale = 1 / above_zero("temperature", temperature)

    positive = dots(rows_of(a, positive_rows), b) * scale  # (P,): s_pos / t
    others = similarity_logsumexp(a, candidates, scale=scale, groups=(own, labels))  # (N,)
    if negatives is not None and above_zero("negative_weight", negative_weight) != 1:
        counted = np.flatnonzero(labels[len(b) :] != own[negative_rows])  # the rest were left out
        rows = negative_rows[counted]
        scores = dots(rows_of(a, rows), rows_of(negatives, counted)) * scale
        others = _reweighted(others, scores, rows, negative_weight)
    return softplus(rows_of(others, positive_rows) - positive).mean()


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
    classes = pairs.numbered(labels, len(x), "labels")  # (N,)
    positive_counts = np.bincount(classes)[classes] - 1  # (N,): how many positives each row has
    anchors = np.count_nonzero(positive_counts)
    if anchors == 0:
        return widen(x).sum() * 0  # a zero that backward() still accepts

    # The mean of a row's similarities to its class is its similarity to their mean.
    class_sums = sum_by(widen(x), ids=classes, count=classes.max() + 1)  # (classes, D)
    positive_sums = embedding(class_sums, ids=classes) - widen(x)  # (N, D)
    positive = dots(x, positive_sums) / np.maximum(positive_counts, 1)  # (N,)

    each = np.arange(len(x))  # every row is a group, so it leaves out only itself
    losses = similarity_logsumexp(x, scale=scale, groups=(each, each)) - positive * scale  # (N,)
    weights = np.where(positive_counts > 0, 1 / anchors, 0)  # for the mean over the anchors
    return (losses * weights).sum()


def _reweighted(log_sums: Tensor, scores: Tensor, rows: np.ndarray, weight: float) -> Tensor:
    """Return each row's log-sum-exp, with some of its scores counted `weight` times.

    If those are a share p of the row's sum, that multiplies the sum by 1 + p (weight - 1).
    """
    shares = (scores - rows_of(log_sums, rows)).exp()
    p = sum_by(shares.reshape(-1, 1), ids=rows, count=len(log_sums)).reshape(-1)
    return log_sums + (1 + p * (weight - 1)).log()


def _masked_fill(x: Tensor, mask: Array, value: float) -> Tensor:
    """Return x, which is finite, with a constant wherever `mask` is true. No gradient flows there."""
    return x * ~mask + mask * value
