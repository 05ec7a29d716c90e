"""Matryoshka representation learning (Kusupati et al. 2022, arXiv:2205.13147).

Ask the first few values of each vector to do the whole job. Then a vector can be cut short, and still serves.

    loss = mean over the widths d of loss(a[:, :d], b[:, :d], ...)
"""

from collections.abc import Callable, Sequence

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError


def matryoshka(loss: Callable[..., Tensor], views: Sequence[Tensor], widths: Sequence[int]) -> Tensor:
    """Return the mean of `loss` on the views (N, D), cut to each width. The full width D always counts."""
    full = views[0].shape[-1]
    if any(view.data.ndim != 2 or view.shape[1] != full for view in views):
        raise TinyctError(f"matryoshka takes vectors of one width, not shapes {[x.shape for x in views]}")
    if wrong := [width for width in widths if width not in range(1, full + 1)]:
        raise TinyctError(f"matryoshka takes widths from 1 to the vectors' {full}, not {wrong[0]}")
    terms = [loss(*(view[:, :width] for view in views)) for width in sorted({*widths, full})]
    return sum(terms[1:], terms[0]) / len(terms)
