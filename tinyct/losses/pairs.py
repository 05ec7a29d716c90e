"""What the losses share: checked vectors, and who is whose positive and negative.

`groups` labels the N pairs of a batch. Pairs with one label, such as duplicates, are not each other's
negatives. By default each pair is a group of its own.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, concatenate, widen
from tinyct.autograd.layers import normalize
from tinyct.backend import Array, array_module, to_host
from tinyct.errors import TinyctError

Labels = Sequence[Hashable] | Array  # one for each row: numbers, strings, ...


class Stacked(NamedTuple):
    """Two views, one above the other. Each row's positive is its other view."""

    rows: Tensor  # (2N, D)
    positive: Tensor  # (2N,) each row's similarity to its positive
    groups: tuple[np.ndarray, np.ndarray]  # (2N,) twice, as the similarity ops take them
    negatives: np.ndarray  # (2N,) how many each row has


def stack(a: Tensor, b: Tensor, groups: Labels | None, similarity: str = "cosine") -> Stacked:
    a, b = vectors(a, b, similarity=similarity)  # (N, D) each
    positive = dots(a, b)  # (N,)
    labels = np.tile(numbered(groups, len(a)), 2)  # (2N,)
    group_sizes = np.bincount(labels)[labels]  # (2N,)
    return Stacked(
        rows=concatenate(a, b),
        positive=concatenate(positive, positive),
        groups=(labels, labels),
        negatives=len(labels) - group_sizes,
    )


def vectors(*views: Tensor | Array, similarity: str = "cosine") -> list[Tensor]:
    """Return the views as Tensors of one shape, (N, D). For the cosine their rows get unit length."""
    if similarity not in ("cosine", "dot"):
        raise TinyctError(f"similarity is 'cosine' or 'dot', not {similarity!r}")
    given = [x if isinstance(x, Tensor) else Tensor(x) for x in views]
    result = []
    for x in given:
        if len(x.shape) != 2 or x.data.size == 0:
            raise TinyctError(f"a loss takes vectors as rows, (N, D) with N at least 1, not shape {x.shape}")
        if x.shape != given[0].shape:
            raise TinyctError(f"the views must have the same shape, and have {given[0].shape} and {x.shape}")
        y = widen(x) if "float" in x.dtype.name else cast(x, dtype=np.float32)
        if similarity == "cosine":
            y = normalize(y)
        if x.dtype.name == "bfloat16":  # it stays, for the tensor cores; float16 would overflow
            y = cast(y, dtype=x.dtype)
        result.append(y)
    return result


def owned_vectors(
    x: Tensor | Array, rows: Labels | None, anchors: Tensor, similarity: str, name: str
) -> tuple[Tensor, np.ndarray]:
    """Return x as vectors (M, D), and for each the row of the anchors (N, D) that it belongs to."""
    x = x if isinstance(x, Tensor) else Tensor(x)
    N, D = anchors.shape
    if rows is None:
        if len(x.shape) not in (2, 3) or (x.shape[0], x.shape[-1]) != (N, D):
            raise TinyctError(f"the views must have the same shape, and have {anchors.shape} and {x.shape}")
        rows = np.repeat(np.arange(N), x.data.size // (N * D))
        x = x.reshape(-1, D) if len(x.shape) == 3 else x
    (x,) = vectors(x, similarity=similarity)
    given = to_host(rows)
    if x.shape[1] != D:
        raise TinyctError(f"the vectors must have one width, and have {D} and {x.shape[1]}")
    if given.shape != (len(x),) or given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= N:
        raise TinyctError(f"{name} needs a row from 0 to {N - 1} for each of {len(x)} vectors")
    return x, given


def row_groups(
    groups: Labels | None, positive_rows: np.ndarray, anchors: int, candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a group for each anchor and each candidate. A row's positives all get its first one's."""
    rows, first = np.unique(positive_rows, return_index=True)
    if len(rows) < anchors:
        raise TinyctError(f"every row needs a positive, and {anchors - len(rows)} of {anchors} have none")
    labels = numbered(groups, candidates)
    anchor_groups = labels[first]
    labels[: len(positive_rows)] = anchor_groups[positive_rows]
    return anchor_groups, labels


def rows_of(x: Tensor, rows: np.ndarray) -> Tensor:
    """Return x[rows], in float32 at least, unless that is all of x."""
    return x if np.array_equal(rows, np.arange(len(x))) else widen(x)[array_module(x.data).asarray(rows)]


def dots(a: Tensor, b: Tensor) -> Tensor:
    """Return the dot products (N,) of a and b, row by row, in float32 at least."""
    return (widen(a) * widen(b)).sum(axis=1)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return |a_i - b_i| ** 2 for each row, (N,)."""
    gap = widen(a) - widen(b)
    return dots(gap, gap)


def numbered(labels: Labels | None, count: int, name: str = "groups") -> np.ndarray:
    """Return labels of any kind as 0, 1, 2, ..."""
    if labels is None:
        return np.arange(count)
    given = to_host(labels)
    if given.shape != (count,):
        raise TinyctError(f"{name} needs one label for each of {count} rows, and has shape {given.shape}")
    _, numbers = np.unique(given, return_inverse=True)
    return numbers


def above_zero(name: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise TinyctError(f"{name} must be above 0, not {value}")
    return float(value)
