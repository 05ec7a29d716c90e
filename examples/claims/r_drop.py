"""R-Drop: passes that agree generalise better.

A classifier learns from 300 texts, a fifth of them labelled at random. The claim is refuted if two passes
with no KL term come within 0.02 nat of its test loss, or within a point of its accuracy.
"""

from dataclasses import dataclass

import numpy as np

import claim
import tinyct
import toy
from tinyct.objectives import Classify
from verdict import CHANCE, Claim, Gap

TOPICS = 6


@dataclass(eq=False)
class NoAgreement(Classify):
    def loss(self, embeddings, batch):
        return tinyct.losses.r_drop(*embeddings, [item.label for item in batch], alpha=0)


ARMS = {"R-Drop": Classify, "no KL term": NoAgreement}
CHANCES = {"Loss": np.log(TOPICS), "Accuracy": 100 / TOPICS}
CLAIMS = [
    Claim(
        "R-Drop generalises better",
        [Gap("Loss", "no KL term", "R-Drop", 0.02), Gap("Accuracy", "R-Drop", "no KL term", 1)],
        positive_control=Gap("Accuracy", "no KL term", CHANCE, 20),
    ),
]


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (toy.on_topics(rng, count, TOPICS) for count in (300, claim.sized(options, 2000)))
    known = [(text, topic if rng.random() > 0.2 else int(rng.integers(TOPICS))) for text, topic in known]
    model = claim.train(options, objective, known, seed, 200, r_drop=4).model
    found = tinyct.tasks.predict(model, [text for text, _ in unseen])
    return {
        "Loss": -np.mean([np.log(guess.scores[str(topic)]) for guess, (_, topic) in zip(found, unseen)]),
        "Accuracy": 100 * np.mean([guess.label == str(topic) for guess, (_, topic) in zip(found, unseen)]),
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
