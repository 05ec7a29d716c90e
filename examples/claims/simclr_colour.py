"""SimCLR: crops need colour changes, or else two crops find each other by their colours alone.

The claim is refuted if a probe tells the shape nearly as well after training on crops and flips alone.
"""

import claim
import on_pictures
from verdict import Claim, Gap

ARMS = {"simclr": {}, "crops alone": {"augment": "crop,flip"}, "untrained": {"steps": 0}}
CHANCES = on_pictures.CHANCES
CLAIMS = [
    Claim(
        "Crops need colour changes",
        [Gap("Shape", "simclr", "crops alone", 3)],
        positive_control=Gap("Shape", "simclr", "untrained", 10),
    ),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, CLAIMS, CHANCES)
