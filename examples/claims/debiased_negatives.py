"""The debiased loss: allowing for false negatives helps.

The texts are on four topics, so a quarter of a text's negatives are on its own topic. A probe learns the
topics from 40 labelled texts. The claim is refuted if tau_plus = 0.25 does not gain a point on tau_plus = 0.
The positive control leaves the false negatives out by their labels.
"""

from dataclasses import dataclass

import numpy as np

import claim
import toy
from tinyct import losses
from tinyct.objectives import Instance
from verdict import Claim, Gap

TOPICS, KNOWN = 4, 40


@dataclass(eq=False)
class Debiased(Instance):
    tau_plus: float = 0.0
    uses_labels: bool = False

    layouts = ("labelled text",)

    def loss(self, embeddings, batch):
        groups = [item.label for item in batch] if self.uses_labels else None
        return losses.debiased(*embeddings, temperature=0.5, tau_plus=self.tau_plus, groups=groups)


ARMS = {"debiased": {"tau_plus": 1 / TOPICS}, "biased": {}, "true negatives": {"uses_labels": True}}
CHANCES = {"Topic": 100 / TOPICS}
CLAIMS = [
    Claim(
        "Allowing for false negatives helps",
        [Gap("Topic", "debiased", "biased", 1)],
        positive_control=Gap("Topic", "true negatives", "biased", 1),
    ),
]


def run(options, settings, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (toy.on_topics(rng, claim.sized(options, 2000), TOPICS, own_words=4) for _ in range(2))
    model = claim.train(options, Debiased, known, seed, 150, **settings).model
    texts, topics = zip(*unseen)
    return {"Topic": toy.mean_of_probes(model.encode(texts), topics, KNOWN)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
