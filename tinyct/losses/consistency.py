"""R-Drop (Liang et al. 2021): a model should say the same under any dropout mask."""

from collections.abc import Sequence

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp, widen
from tinyct.autograd.layers import cross_entropy
from tinyct.backend import Array, to_host
from tinyct.errors import TinyctError
from tinyct.losses.pairs import dots, vectors


def r_drop(first: Tensor, second: Tensor, targets: Sequence[int] | Array, alpha: float = 1.0) -> Tensor:
    """Return CE(P) + CE(Q) + alpha / 2 (KL(P, Q) + KL(Q, P)), from two passes' logits (N, classes)."""
    if not alpha >= 0:
        raise TinyctError(f"alpha should be at least 0, not {alpha}")
    first, second = map(widen, vectors(first, second, similarity="dot"))
    log_p = first - logsumexp(first).reshape(-1, 1)  # (N, classes)
    log_q = second - logsumexp(second).reshape(-1, 1)
    # KL(P, Q) + KL(Q, P) = sum (p - q) (log p - log q)
    divergence = dots(log_p.exp() - log_q.exp(), log_p - log_q).mean()
    targets = to_host(targets)
    errors = cross_entropy(first, targets=targets) + cross_entropy(second, targets=targets)
    return errors + divergence * (alpha / 2)
