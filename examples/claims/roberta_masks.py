"""RoBERTa: fresh masks beat fixed ones.

A small corpus is read about forty times. The claim is refuted if one mask for each sequence, or ten as BERT
had, comes within 0.02 nat of fresh masks on held-out text.
"""

from dataclasses import dataclass

import numpy as np

import claim
import toy
from claim import Gap
from tinyct.objectives import RoBERTa

GRAMMAR = toy.Grammar(8)


@dataclass(eq=False)
class OneMask(RoBERTa):
    def sample(self, window, rng):
        return super().sample(window, np.random.default_rng(window.n))


ARMS = {
    "Fresh masks": {"objective": RoBERTa},
    "Ten masks": {"objective": RoBERTa, "static": True},
    "One mask": {"objective": OneMask},
}
GAPS = [Gap("Loss", "One mask", "Fresh masks", 0.02), Gap("Loss", "Ten masks", "Fresh masks", 0.02)]


def run(options, settings, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (GRAMMAR.documents(rng, claim.sized(options, count)) for count in (160, 600))
    model = claim.train(
        options, data=known, seed=seed, steps=400, max_length=32, batch_size=16, **settings
    ).model
    return {"Loss": claim.held_out(model, RoBERTa, unseen, max_length=32)["mlm_masked_loss"]}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
