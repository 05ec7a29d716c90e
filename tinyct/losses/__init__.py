"""Losses: tensors in, a scalar out. They know no encoder."""

from tinyct.losses.contrastive import info_nce, nt_xent
from tinyct.losses.geometry import alignment, uniformity

__all__ = ["alignment", "info_nce", "nt_xent", "uniformity"]
