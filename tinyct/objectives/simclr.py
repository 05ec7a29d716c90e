"""SimCLR (Chen et al. 2020, arXiv:2002.05709).

Crop and recolour an image twice, and ask each view to pick the other out of the batch. The comparison is
made after a small head, which soaks up what the task throws away; the vector to keep is h, before it.

    z = head(h);   loss = mean_i -log(exp(s(z_i, z_i') / t) / sum_{j != i} exp(s(z_i, z_j) / t))
"""

from dataclasses import dataclass

from tinyct.objectives.framework import Framework


@dataclass(eq=False)
class SimCLR(Framework):
    """Two random crops of an image must find each other in the batch; needs only images."""

    extraction: str = "last"
    similarity: str | None = None  # the cosine
    loss_: str = "nt_xent"
