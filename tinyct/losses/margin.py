"""Push negatives away, but no further than a margin."""

from collections.abc import Sequence

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import relu, widen
from tinyct.autograd.similarity import tiles
from tinyct.backend import Array, array_module, to_host
from tinyct.errors import TinyctError
from tinyct.losses.pairs import Labels, Stacked, above_zero, dots, squared_distances, stack, vectors


def pair_margin(a: Tensor, b: Tensor, similar: Sequence[float] | Array, margin: float = 1.0) -> Tensor:
    """Return (y d² + (1 - y) max(0, margin - d)²) / 2 for pairs at distance d (Hadsell et al. 2006).

    y is `similar`: for each pair 1 if it belongs together and 0 if not, or a grade between.
    """
    a, b = vectors(a, b, similarity="dot")
    squared = squared_distances(a, b)  # (N,)
    y = to_host(similar)
    if y.shape != squared.shape or y.dtype.kind not in "biuf" or not ((y >= 0) & (y <= 1)).all():
        raise TinyctError(f"similar needs a number from 0 to 1 for each of the {len(squared)} pairs")
    margin = above_zero("margin", margin)
    pull = squared * y
    push = relu(margin - squared**0.5) ** 2 * (1 - y)
    return (pull + push).mean() / 2


def triplet(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """Return max(0, |a - p| - |a - n| + margin), for triplets that are given."""
    a, p, n = vectors(anchor, positive, negative, similarity="dot")
    near = squared_distances(a, p) ** 0.5  # (N,)
    far = squared_distances(a, n) ** 0.5
    return relu(near - far + above_zero("margin", margin)).mean()


def semi_hard_triplet(a: Tensor, b: Tensor, margin: float = 0.4, *, groups: Labels | None = None) -> Tensor:
    """Return s_neg - s_pos + margin, in cosines, for those of the 2N rows that have a semi-hard negative."""
    views = stack(a, b, groups)
    negative, found = semi_hard_negatives(views, margin)
    losses = (negative - views.positive + margin) * found  # (2N,), and 0 for a row without one
    count = array_module(found).maximum(found.sum(), 1)
    return losses.sum() / count


def semi_hard_negatives(views: Stacked, margin: float) -> tuple[Tensor, Array]:
    """Return each row's highest cosine with s_pos - margin < s_neg < s_pos, and whether it has one.

    Negatives nearer than the positive are ignored: they lead to collapse (Schroff et al. 2015).
    """
    x = widen(views.rows)  # (2N, D)
    xp = array_module(x.data)
    positive = views.positive.data  # (2N,)
    lowest = positive - above_zero("margin", margin)
    chosen = xp.zeros(len(x), np.int64)
    found = xp.zeros(len(x), bool)
    for rows, cosines in tiles(x.data, x.data, 1.0, views.groups):
        cosines = xp.where(cosines < positive[rows, None], cosines, -np.inf)
        chosen[rows] = cosines.argmax(axis=1)
        found[rows] = cosines.max(axis=1) > lowest[rows]
    return dots(x, x[chosen]), found
