"""InfoNCE on dot products that cannot run away (Bachman et al. 2019)."""

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp, softplus
from tinyct.autograd.layers import linear

BOUND, PENALTY = 20, 0.05


def bounded_nce(anchors: Tensor, targets: Tensor, groups: np.ndarray) -> Tensor:
    """Anchor n (N, D) must pick each of its targets (N, L, D) out of all those of other groups.

    With f = a . b / sqrt(D), a logit is 20 tanh(f / 20), and 0.05 mean(f²) is added to the loss.
    """
    N, L, D = targets.shape
    f = linear(anchors * (D**-0.5 / BOUND), targets.reshape(-1, D))  # (N, N * L), in units of the bound
    own = (targets * anchors.reshape(N, 1, D)).sum(axis=2) * (D**-0.5 / BOUND)  # (N, L)
    others = f.tanh().reshape(N, N, L) * BOUND - 1e4 * (groups[:, None] == groups)[..., None]
    picking = softplus(logsumexp(others.reshape(N, -1)).reshape(N, 1) - own.tanh() * BOUND)
    return picking.mean() + (f * f).mean() * (PENALTY * BOUND**2)
