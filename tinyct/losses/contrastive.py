"""Pick the positive out of a crowd: InfoNCE (van den Oord et al. 2018) and NT-Xent (Chen et al. 2020).

Both are a cross-entropy over cosine similarities s, with one right answer for each row:

    -log(exp(s_pos / t) / (exp(s_pos / t) + sum exp(s_neg / t))) = softplus(logsumexp(s_neg / t) - s_pos / t)

The second form needs only one number about all of a row's negatives, so no N x N matrix is kept.
"""

from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, concatenate, softplus, widen
from tinyct.autograd.layers import normalize
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct.backend import to_host
from tinyct.errors import TinyctError


def info_nce(a: Tensor, b: Tensor, temperature: float = 0.05, *, groups: Any = None) -> Tensor:
    """Row i of a (N, D) must pick row i out of b (N, D). One direction, N - 1 negatives.

    `groups` labels the N pairs; pairs with one label, such as duplicates, are not each other's negatives.
    """
    a, b = unit_pairs(a, b)
    return _pick(a, b, _cosines(a, b), temperature, _labels(groups, len(a)))


def nt_xent(a: Tensor, b: Tensor, temperature: float = 0.1, *, groups: Any = None) -> Tensor:
    """Each of the 2N rows of both views must pick its other view. Symmetric, 2N - 2 negatives."""
    a, b = unit_pairs(a, b)
    rows, cosines, labels = concatenate(a, b), _cosines(a, b), _labels(groups, len(a))
    return _pick(rows, rows, concatenate(cosines, cosines), temperature, np.tile(labels, 2))


def _pick(rows: Tensor, crowd: Tensor, positive: Tensor, temperature: float, labels: np.ndarray) -> Tensor:
    if not 0 < temperature < np.inf:
        raise TinyctError(f"temperature must be above 0, not {temperature}")
    negatives = similarity_logsumexp(rows, crowd, scale=1 / float(temperature), groups=(labels, labels))
    return softplus(negatives - positive / temperature).mean()


def _cosines(a: Tensor, b: Tensor) -> Tensor:
    return (widen(a) * widen(b)).sum(axis=1)


def _labels(groups: Any, count: int) -> np.ndarray:
    labels = np.arange(count) if groups is None else np.unique(to_host(groups), return_inverse=True)[1]
    if labels.shape != (count,):
        raise TinyctError(
            f"groups needs one label for each of the {count} pairs, and has shape {labels.shape}"
        )
    return labels


def unit(x: Any) -> Tensor:
    """Rows of unit length. bfloat16 stays, for the tensor cores; float16 would overflow, and is widened."""
    x = x if isinstance(x, Tensor) else Tensor(x)
    if len(x.shape) != 2 or not x.data.size:
        raise TinyctError(f"a loss takes vectors as rows, (N, D) with N at least 1, not shape {x.shape}")
    y = normalize(widen(x) if "float" in x.dtype.name else cast(x, dtype=np.float32))
    return cast(y, dtype=x.dtype) if x.dtype.name == "bfloat16" else y


def unit_pairs(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    a, b = unit(a), unit(b)
    if a.shape != b.shape:
        raise TinyctError(f"the two views must have the same shape, and have {a.shape} and {b.shape}")
    return a, b
