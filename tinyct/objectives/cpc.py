"""Contrastive predictive coding (van den Oord, Li and Vinyals 2018, arXiv:1807.03748).

Encode overlapping patches one by one, and sum up those from the top down to each row. That context must
pick the patch k rows further down out of all the batch's patches.

    loss = mean_k InfoNCE(W_k c_ij, z_(i+k)j),   on dot products, for k from 2 to 5
"""

from dataclasses import dataclass
from typing import Any

from tinyct.objectives.framework import Framework


@dataclass(eq=False)
class CPC(Framework):
    """The top of an image must predict the patches below it; needs only images."""

    augment: tuple[Any, ...] = ("flip", "jitter", "grey")
    extraction: str = "context"
    loss_: str = "info_nce"
    head: int = 1
    dimensions: int = 64

    usual_settings = {"similarity": "dot"}
    defaults = Framework.defaults._replace(batch_size=64, epochs=10)
