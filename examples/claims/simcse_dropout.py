"""SimCSE: dropout alone makes useful views.

With one mask for both views, or with no dropout, the views are equal, and the loss can only push texts apart.
The claim is refuted if two masks do not score a point more than those, and than the untuned model.

`sentences` has one on each line, and `pairs` is scored pairs, such as wiki-sentences and STS-B's dev set:
bench/README.md says where to get them. The model is downloaded, which needs the extra `hub`.
"""

from dataclasses import dataclass

import claim
import on_sentences
from tinyct.objectives import SimCSE
from verdict import Claim, Gap


@dataclass(eq=False)
class OneMask(SimCSE):
    def embed(self, batch):
        (h,) = super().embed([item._replace(views=item.views[:1]) for item in batch])
        return h, h


ARMS = {
    "two masks": {"objective": SimCSE},
    "one mask": {"objective": OneMask},
    "no dropout": {"objective": OneMask, "dropout": 0},
    "untuned": {"objective": SimCSE, "steps": 0},
    "supervised": on_sentences.SUPERVISED,
}
CHANCES = {"Spearman": 0}
CLAIMS = [
    Claim(
        "Dropout alone makes useful views, for BERT-tiny on STS-B",
        [Gap("Spearman", "two masks", control, 1) for control in ("one mask", "no dropout", "untuned")],
        positive_control=Gap("Spearman", "supervised", "untuned", 1),
    ),
]

if __name__ == "__main__":
    claim.compare(claim.start(__doc__, **on_sentences.FLAGS), on_sentences.run, ARMS, CLAIMS, CHANCES)
