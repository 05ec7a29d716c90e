"""BERT on real text: it learns from the context, and not only how common each token is.

Only masked positions are scored. The claim is refuted if the model's held-out loss is not half a nat below
that of the tokens' frequencies, or if it keeps its gain when every other token is replaced by noise.

`corpus` and `held_out` are text files, such as wiki-en's: bench/README.md says where to get them.
"""

from dataclasses import dataclass

import numpy as np

import claim
from tinyct.objectives import BERT
from verdict import CHANCE, Claim, Gap

VOCAB_SIZE = 2000
CHANCES = {"Loss": np.log(VOCAB_SIZE)}
CLAIMS = [
    Claim(
        "BERT learns from the context, on wiki-en",
        [
            Gap("Loss without context", "bert", "bert", 0.5, low_measure="Loss"),
            Gap("Loss in noise", "bert", "bert", 0.5, low_measure="Loss"),
        ],
        positive_control=Gap("Loss", CHANCE, "bert", 1),
    ),
]


@dataclass(eq=False)
class InNoise(BERT):
    """Every token that is shown is drawn anew, by its frequency."""

    def sample(self, window, rng):
        sample = super().sample(window, rng)
        noise = rng.choice(self.corpus.tokens["id"], len(sample.ids))
        return sample._replace(ids=np.where(self.masker.is_ordinary[sample.ids], noise, sample.ids))


def run(options, _, seed):
    settings = {"max_length": 32, "eval": options.held_out}
    history = claim.train(
        options,
        "bert",
        options.corpus,
        seed,
        1500,
        vocab_size=VOCAB_SIZE,
        dropout=0,
        save_every=1500,
        **settings,
    )
    in_noise = claim.held_out(history.model, InNoise, options.held_out, max_length=32)
    return {
        "Loss": history[-1]["mlm_masked_loss"],
        "Loss without context": history[-1]["mlm_masked_baseline_loss"],
        "Loss in noise": in_noise["mlm_masked_loss"],
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__, corpus=None, held_out=None), run, {"bert": None}, CLAIMS, CHANCES)
