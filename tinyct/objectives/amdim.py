"""AMDIM (Bachman, Hjelm and Buchwalter 2019, arXiv:1906.00910).

Compare two views across scales: the whole of one must recognise each small part of the other. Its encoder
has no padding, so that the parts overlap little and carry no hint of where they are.

    loss = L(1 -> 5) + L(1 -> 7) + L(5 -> 5),   L the InfoNCE from a map of one size to the other view's
"""

from dataclasses import dataclass

from tinyct.objectives.framework import Framework


@dataclass(eq=False)
class AMDIM(Framework):
    """The whole of one view must recognise the parts of another; needs only images."""

    extraction: str = "scales"
    loss_: str = "info_nce"

    network, usual_settings = "multiscale", {"similarity": "bounded"}
