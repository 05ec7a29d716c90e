"""SimCLR: crops need colour changes, or else two crops find each other by their colours alone.

The claim is refuted if a probe tells the shape nearly as well after training on crops and flips alone.
"""

import claim
import on_pictures
from claim import Gap

ARMS = {"With colour changes": {}, "Crop and flip alone": {"augment": "crop,flip"}, "Untrained": {"steps": 0}}
GAPS = [Gap("Shape", "With colour changes", "Crop and flip alone", 3)]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__), on_pictures.run, ARMS, GAPS)
