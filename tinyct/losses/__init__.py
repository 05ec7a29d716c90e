"""Losses: tensors in, a scalar out. They know no encoder."""

from tinyct.losses.consistency import r_drop
from tinyct.losses.contrastive import debiased, info_nce, nt_xent, supervised_contrastive
from tinyct.losses.geometry import align_uniform, alignment, uniformity
from tinyct.losses.logistic import nce, nt_logistic
from tinyct.losses.margin import pair_margin, semi_hard_triplet, triplet
from tinyct.losses.matryoshka_loss import matryoshka

__all__ = [
    "align_uniform",
    "alignment",
    "debiased",
    "info_nce",
    "matryoshka",
    "nce",
    "nt_logistic",
    "nt_xent",
    "pair_margin",
    "r_drop",
    "semi_hard_triplet",
    "supervised_contrastive",
    "triplet",
    "uniformity",
]
