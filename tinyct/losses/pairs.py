"""What the losses share: checked vectors, and who is whose positive and negative.

`groups` labels the N pairs of a batch. Pairs with one label, such as duplicates, are not each other's
negatives. By default each pair is a group of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, concatenate, widen
from tinyct.autograd.layers import normalize
from tinyct.backend import to_host
from tinyct.errors import TinyctError


class Stacked(NamedTuple):
    """Two views, one above the other. Each row's positive is its other view."""

    rows: Tensor  # (2N, D)
    positive: Tensor  # (2N,) each row's similarity to its positive
    groups: tuple[np.ndarray, np.ndarray]  # (2N,) twice, as the similarity ops take them
    negatives: np.ndarray  # (2N,) how many each row has


def stack(a: Any, b: Any, groups: Any, similarity: str = "cosine") -> Stacked:
    a, b = vectors(a, b, similarity=similarity)
    positive, labels = dots(a, b), np.tile(numbered(groups, len(a)), 2)
    negatives = len(labels) - np.bincount(labels)[labels]
    return Stacked(concatenate(a, b), concatenate(positive, positive), (labels, labels), negatives)


def vectors(*views: Any, similarity: str = "cosine") -> list[Tensor]:
    """Tensors of one shape, (N, D). For the cosine their rows get unit length."""
    if similarity not in ("cosine", "dot"):
        raise TinyctError(f"similarity is 'cosine' or 'dot', not {similarity!r}")
    given, result = [x if isinstance(x, Tensor) else Tensor(x) for x in views], []
    for x in given:
        if len(x.shape) != 2 or not x.data.size:
            raise TinyctError(f"a loss takes vectors as rows, (N, D) with N at least 1, not shape {x.shape}")
        if x.shape != given[0].shape:
            raise TinyctError(f"the views must have the same shape, and have {given[0].shape} and {x.shape}")
        y = widen(x) if "float" in x.dtype.name else cast(x, dtype=np.float32)
        y = normalize(y) if similarity == "cosine" else y
        # bfloat16 stays, for the tensor cores. float16 would overflow.
        result.append(cast(y, dtype=x.dtype) if x.dtype.name == "bfloat16" else y)
    return result


def dots(a: Tensor, b: Tensor) -> Tensor:
    """(N,): row by row, in float32 at least."""
    return (widen(a) * widen(b)).sum(axis=1)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    gap = widen(a) - widen(b)
    return dots(gap, gap)


def numbered(labels: Any, count: int, name: str = "groups") -> np.ndarray:
    """Labels of any kind as 0, 1, 2, ..."""
    if labels is None:
        return np.arange(count)
    if (labels := to_host(labels)).shape != (count,):
        raise TinyctError(f"{name} needs one label for each of {count} rows, and has shape {labels.shape}")
    return np.unique(labels, return_inverse=True)[1]


def above_zero(name: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise TinyctError(f"{name} must be above 0, not {value}")
    return float(value)
