"""InfoNCE on dot products that cannot run away (Bachman et al. 2019)."""

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp, softplus
from tinyct.autograd.layers import linear

BOUND = 20  # of a logit
PENALTY = 0.05  # on the square of a score


def bounded_nce(anchors: Tensor, targets: Tensor, groups: np.ndarray) -> Tensor:
    """Anchor n (N, D) must pick each of its targets (N, L, D) out of all those of other groups.

    With f = a . b / sqrt(D), a logit is 20 tanh(f / 20), and 0.05 mean(f²) is added to the loss.
    """
    N, L, D = targets.shape
    scale = D**-0.5 / BOUND  # scores are in units of the bound
    scores = linear(anchors * scale, targets.reshape(-1, D))  # (N, N * L)
    positive_scores = (targets * anchors.reshape(N, 1, D)).sum(axis=2) * scale  # (N, L)

    same_group = groups[:, None] == groups  # (N, N)
    mask = np.where(same_group, 1e4, 0)[..., None]  # enough to take a logit out of the softmax
    logits = scores.tanh().reshape(N, N, L) * BOUND - mask
    others = logsumexp(logits.reshape(N, -1)).reshape(N, 1)
    positive = positive_scores.tanh() * BOUND  # (N, L)
    loss = softplus(others - positive).mean()
    return loss + (scores * scores).mean() * (PENALTY * BOUND**2)
