"""YADIM (Falcon and Cho 2020, arXiv:2009.00104).

Take AMDIM's two views and its encoder, and cut each view into patches as CPC does. With augmentation that
strong, the simplest extraction will do: the mean of one view's patches against the other's.

    loss = InfoNCE(mean_p f(patch_p), mean_p f(patch'_p)),   on bounded dot products
"""

from dataclasses import dataclass

from tinyct.objectives.amdim import AMDIM


@dataclass(eq=False)
class YADIM(AMDIM):
    """Two views, each cut into patches, must find each other; needs only images."""

    extraction: str = "last"

    patches, defaults = 2, AMDIM.defaults._replace(epochs=10)
