"""ERNIE 2.0: practising old tasks stops forgetting.

Five tasks arrive in turn, and each gets as many steps either way. The claim is refuted if, at the end, the
first two have held-out losses within 0.02 nat without the practice.
"""

import numpy as np

import claim
import toy
from verdict import CHANCE, Claim, Gap

GRAMMAR = toy.Grammar(8)
ARMS = {"continual": "continual", "sequential": "sequential"}
CHANCES = {"Capitals' loss": 0.52}  # the entropy of a capital on 22% of the tokens
CLAIMS = [
    Claim(
        "ERNIE 2.0's practice of old tasks stops forgetting",
        [Gap(task, "sequential", "continual", 0.02) for task in ("MLM loss", "Capitals' loss")],
        positive_control=Gap("Capitals' loss", CHANCE, "continual", 0.1),
    ),
]


def document(rng):
    """The words of three classes have capitals."""
    sentences = [GRAMMAR.sentence(rng, 7) for _ in range(5)]
    return [
        " ".join(w.title() if GRAMMAR.class_of[w] < 3 else w for w in words) + " ." for words in sentences
    ]


def run(options, schedule, seed):
    rng = np.random.default_rng(seed)
    known, unseen = ([document(rng) for _ in range(claim.sized(options, count))] for count in (2000, 150))
    settings = {"schedule": schedule, "max_length": 20, "dropout": 0, "eval": unseen, "save_every": 600}
    scores = claim.train(options, "ernie2", known, seed, 600, **settings)[-1]
    return {"MLM loss": scores["mlm_masked_loss"], "Capitals' loss": scores["capital_loss"]}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
