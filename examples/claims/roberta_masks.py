"""RoBERTa: fresh masks beat fixed ones.

A small corpus is read about forty times. The claim is refuted if one mask for each sequence, or ten as BERT
had, comes within 0.02 nat of fresh masks on held-out text.
"""

from dataclasses import dataclass

import numpy as np

import claim
import toy
from tinyct.objectives import RoBERTa
from verdict import Claim, Gap

GRAMMAR = toy.Grammar(8)


@dataclass(eq=False)
class OneMask(RoBERTa):
    def sample(self, window, rng):
        return super().sample(window, np.random.default_rng(window.n))


ARMS = {
    "fresh": {"objective": RoBERTa},
    "ten masks": {"objective": RoBERTa, "static": True},
    "one mask": {"objective": OneMask},
}
CHANCES = {"Loss": np.log(GRAMMAR.words.size)}
CLAIMS = [
    Claim(
        "Fresh masks beat fixed ones",
        [Gap("Loss", "one mask", "fresh", 0.02), Gap("Loss", "ten masks", "fresh", 0.02)],
        positive_control=Gap("Loss without context", "fresh", "fresh", 0.02, low_measure="Loss"),
    ),
]


def run(options, settings, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (GRAMMAR.documents(rng, claim.sized(options, count)) for count in (160, 600))
    model = claim.train(
        options, data=known, seed=seed, steps=400, max_length=32, batch_size=16, **settings
    ).model
    scores = claim.held_out(model, RoBERTa, unseen, max_length=32)
    return {"Loss": scores["mlm_masked_loss"], "Loss without context": scores["mlm_masked_baseline_loss"]}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
