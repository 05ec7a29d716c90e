"""SimCLR: NT-Xent beats the logistic and the triplet loss.

Each loss has its default temperature or margin. The claim is refuted if either comes within a point of
NT-Xent.
"""

import claim
import on_pictures
from claim import Gap

ARMS = {"NT-Xent": {}, "NT-logistic": {"loss": "nt_logistic"}, "Semi-hard triplet": {"loss": "triplet"}}
GAPS = [Gap("Shape", "NT-Xent", "NT-logistic", 1), Gap("Shape", "NT-Xent", "Semi-hard triplet", 1)]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, GAPS)
