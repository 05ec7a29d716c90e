"""SpanBERT: a span's two borders hold its content.

A sentence's first word decides a phrase further on, which is hidden. From 48 sentences, a probe learns to
name the phrase from the states of the meaningless words on either side. The claim is refuted if it does as
well without the boundary loss.
"""

from dataclasses import dataclass

import numpy as np

import claim
import toy
from tinyct.objectives import SpanBERT
from verdict import CHANCE, Claim, Gap

WORDS = toy.groups(8, 3)
CUES, PHRASES = WORDS[:, 0], WORDS[:, 1:]
PLACES = {"Probe on borders": [4, 7], "Probe on span": [5, 6]}  # [CLS] is token 0


@dataclass(eq=False)
class NoBoundary(SpanBERT):
    def setup(self, context):
        super().setup(context)
        self.weights["boundary"] = 0


ARMS = {"spanbert": SpanBERT, "no boundary loss": NoBoundary}
CHANCES = dict.fromkeys(PLACES, 100 / len(CUES))
CLAIMS = [
    Claim(
        "A span's borders hold its content",
        [Gap("Probe on borders", "spanbert", "no boundary loss", 5)],
        positive_control=Gap("Probe on span", "no boundary loss", CHANCE, 20),
    ),
]


def sentence(rng, n, phrase=None):
    return f"{CUES[n]} {toy.fillers(rng, 3)} {phrase or ' '.join(PHRASES[n])} {toy.fillers(rng, 2)} ."


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    documents = [[sentence(rng, n % len(CUES))] for n in range(claim.sized(options, 4000))]
    model = claim.train(options, objective, documents, seed, 400, mask_rate=0.3, dropout=0).model
    labels = [n % len(CUES) for n in range(48 + claim.sized(options, 400))]
    states = model.encode(
        [sentence(rng, n, "[MASK] [MASK]") for n in labels], output_value="token_embeddings"
    )
    return {
        name: toy.probe(np.array([x[rows].ravel() for x in states]), labels, 48)
        for name, rows in PLACES.items()
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
