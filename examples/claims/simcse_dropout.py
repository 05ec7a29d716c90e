"""SimCSE: dropout alone makes useful views.

With one mask for both views, or with no dropout, the views are equal, and the loss can only push texts apart.
The claim is refuted if two masks do not score a point more than those, and than the untuned model.

`sentences` has one on each line, and `pairs` is scored pairs, such as wiki-sentences and STS-B's dev set:
docs/results.md says where to get them. The model is downloaded, which needs the extra `hub`.
"""

from dataclasses import dataclass

import claim
import on_sentences
from claim import Gap
from tinyct.objectives import SimCSE


@dataclass(eq=False)
class OneMask(SimCSE):
    def embed(self, batch):
        (h,) = super().embed([item._replace(views=item.views[:1]) for item in batch])
        return h, h


ARMS = {
    "Two masks": {"objective": SimCSE},
    "One mask": {"objective": OneMask},
    "No dropout": {"objective": OneMask, "dropout": 0},
    "Untuned": {"objective": SimCSE, "steps": 0},
}
GAPS = [Gap("Spearman", "Two masks", control, 1) for control in ("One mask", "No dropout", "Untuned")]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__, **on_sentences.FLAGS), on_sentences.run, ARMS, GAPS)
