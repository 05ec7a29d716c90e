"""SimCLR and MoCo: more negatives help, from the batch or from a queue of slow keys.

Every arm has the same batch and the same steps, so only the negatives differ. The claim is refuted if two
negatives come within a point of the whole batch's, or a queue of two within a point of a queue of 512. The
second claim is refuted if MoCo does as well with keys from the trained network itself.
"""

from dataclasses import dataclass

import claim
import on_pictures
from tinyct import losses, nn
from tinyct.objectives import SimCLR
from verdict import Claim, Gap


@dataclass(eq=False)
class TwoNegatives(SimCLR):
    """NT-Xent within each pair of pictures, so that a view's negatives are the other picture's two views."""

    def loss(self, embeddings, batch):
        a, b = embeddings
        pairs = [slice(n, n + 2) for n in range(0, len(batch), 2)]
        terms = [losses.nt_xent(a[rows], b[rows], self.temperature).reshape(1) for rows in pairs]
        return nn.concatenate(*terms).mean()


MOCO = {"objective": "moco", "queue": 512}
ARMS = {
    "254 negatives": {},
    "2 negatives": {"objective": TwoNegatives},
    "queue of 512": MOCO,
    "queue of 2": MOCO | {"queue": 2},
    "no momentum": MOCO | {"momentum": 0},
    "untrained": {"steps": 0},
}
CHANCES = on_pictures.CHANCES
CLAIMS = [
    Claim(
        "More negatives help",
        [Gap("Shape", "254 negatives", "2 negatives", 1), Gap("Shape", "queue of 512", "queue of 2", 1)],
        positive_control=Gap("Shape", "254 negatives", "untrained", 10),
    ),
    Claim(
        "A queue needs slow keys",
        [Gap("Shape", "queue of 512", "no momentum", 1)],
        positive_control=Gap("Shape", "queue of 512", "untrained", 10),
    ),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, CLAIMS, CHANCES)
