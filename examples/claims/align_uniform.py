"""Wang and Isola: alignment and uniformity are enough, and both are needed.

The claim is refuted if their sum leaves a probe three points behind NT-Xent's, or if either term alone comes
within three points of the sum.
"""

from dataclasses import dataclass

import claim
import on_pictures
from tinyct import losses
from tinyct.objectives import SimCLR
from verdict import Claim, Gap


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
    "both": {"loss": "align_uniform"},
    "NT-Xent": {},
    "alignment": {"objective": Aligned},
    "uniformity": {"objective": Uniform},
    "untrained": {"steps": 0},
}
CHANCES = on_pictures.CHANCES
CLAIMS = [
    Claim(
        "Alignment and uniformity are enough, and both are needed",
        [
            Gap("Shape", "both", "NT-Xent", -3),
            Gap("Shape", "both", "alignment", 3),
            Gap("Shape", "both", "uniformity", 3),
        ],
        positive_control=Gap("Shape", "NT-Xent", "untrained", 10),
    ),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, CLAIMS, CHANCES)
