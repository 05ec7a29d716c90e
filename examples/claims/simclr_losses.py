"""SimCLR: NT-Xent beats the logistic and the triplet loss.

Each loss has its default temperature or margin. The claim is refuted if either comes within a point of
NT-Xent.
"""

import claim
import on_pictures
from verdict import Claim, Gap

ARMS = {
    "NT-Xent": {},
    "logistic": {"loss": "nt_logistic"},
    "triplet": {"loss": "triplet"},
    "untrained": {"steps": 0},
}
CHANCES = on_pictures.CHANCES
CLAIMS = [
    Claim(
        "NT-Xent beats the logistic and the triplet loss",
        [Gap("Shape", "NT-Xent", "logistic", 1), Gap("Shape", "NT-Xent", "triplet", 1)],
        positive_control=Gap("Shape", "NT-Xent", "untrained", 10),
    ),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, CLAIMS, CHANCES)
