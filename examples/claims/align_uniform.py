"""Wang and Isola: alignment and uniformity are enough, and both are needed.

The claim is refuted if their sum leaves a probe three points behind NT-Xent's, or if either term alone comes
within three points of the sum.
"""

from dataclasses import dataclass

import claim
import on_pictures
from claim import Gap
from tinyct import losses
from tinyct.objectives import SimCLR


@dataclass(eq=False)
class Aligned(SimCLR):
    def loss(self, embeddings, batch):
        return losses.alignment(*embeddings)


@dataclass(eq=False)
class Uniform(SimCLR):
    def loss(self, embeddings, batch):
        a, b = embeddings
        return (losses.uniformity(a) + losses.uniformity(b)) / 2


ARMS = {
    "Both": {"loss": "align_uniform"},
    "NT-Xent": {},
    "Alignment alone": {"objective": Aligned},
    "Uniformity alone": {"objective": Uniform},
    "Untrained": {"steps": 0},
}
GAPS = [
    Gap("Shape", "Both", "NT-Xent", -3),
    Gap("Shape", "Both", "Alignment alone", 3),
    Gap("Shape", "Both", "Uniformity alone", 3),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, GAPS)
