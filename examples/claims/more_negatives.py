"""SimCLR and MoCo: more negatives help, from a large batch or from a queue of slow keys.

Every arm sees as many pictures. The claim is refuted if a batch of 32 comes within a point of a batch of 256
or of MoCo, or if MoCo does as well with keys from the trained network itself.
"""

import claim
import on_pictures
from claim import Gap

SMALL = {"batch_size": 32, "steps": 640}
MOCO = SMALL | {"objective": "moco", "queue": 512}
ARMS = {
    "simclr, batch 256": {"batch_size": 256, "steps": 80},
    "simclr, batch 32": SMALL,
    "moco, batch 32": MOCO,
    "moco, momentum=0": MOCO | {"momentum": 0},
}
GAPS = [
    Gap("Shape", "simclr, batch 256", "simclr, batch 32", 1),
    Gap("Shape", "moco, batch 32", "simclr, batch 32", 1),
    Gap("Shape", "moco, batch 32", "moco, momentum=0", 1),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, GAPS)
