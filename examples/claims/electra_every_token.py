"""ELECTRA: judging every token learns faster than predicting a few.

Each sentence keeps to one of twelve classes of word. Each model takes the same steps, and at four checkpoints
a probe tells a word's class from its vector. The claim is refuted if ELECTRA is not ahead, on average, of the
masked language model, and of an ELECTRA that judges only the chosen 15%.

The discriminator's loss is given in percent of that of a rule that knows only how many tokens are replaced.
In the positive control the generator is never trained, so its guesses are easy to spot.
"""

from dataclasses import dataclass

import numpy as np

import claim
import tinyct
import toy
from tinyct.objectives import ELECTRA
from tinyct.objectives.pretraining.base import targets_of
from verdict import CHANCE, Claim, Gap

GRAMMAR = toy.Grammar(8, moves=(0, 0))
STEPS = 400


@dataclass(eq=False)
class ChosenOnly(ELECTRA):
    def predict(self, batch):
        predictions = super().predict(batch)
        logits, replaced = predictions["replaced"]
        rows, _ = targets_of("mlm", batch)
        return predictions | {"replaced": (logits[rows], replaced[rows])}


@dataclass(eq=False)
class UntrainedGenerator(ELECTRA):
    def setup(self, context):
        super().setup(context)
        self.weights["mlm"] = 0


ARMS = {"electra": ELECTRA, "bert": "bert", "on 15%": ChosenOnly, "untrained generator": UntrainedGenerator}
CHANCES = {"Probe": 100 / 12, "Discriminator's loss": 100}
POSITIVE_CONTROL = Gap("Discriminator's loss", CHANCE, "untrained generator", 30)
CLAIMS = [
    Claim(
        "ELECTRA's discriminator learns",
        [Gap("Discriminator's loss", CHANCE, "electra", 10)],
        POSITIVE_CONTROL,
    ),
    Claim(
        "ELECTRA learns faster",
        [Gap("Probe", "electra", "bert", 3), Gap("Probe", "electra", "on 15%", 3)],
        POSITIVE_CONTROL,
    ),
]


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (GRAMMAR.documents(rng, claim.sized(options, count)) for count in (3000, 100))
    words = rng.permutation([*GRAMMAR.class_of]).tolist()
    classes = [GRAMMAR.class_of[word] for word in words]
    model = tinyct.train(objective, known, steps=0, seed=seed).model
    probes = []

    def probe(record):
        if record["step"] % (STEPS // 4) == 0 < record["step"] or options.quick:
            probes.append(toy.mean_of_probes(model.encode(words), classes, len(words) // 2))

    settings = {"lr": 1e-3, "warmup": 0.1, "dropout": 0, "max_length": 32, "batch_size": 16, "eval": unseen}
    scores = claim.train(options, objective, known, seed, STEPS, model=model, callback=probe, **settings)[-1]
    figures = {"Probe": np.mean(probes)}
    if "replaced_loss" in scores:
        figures["Discriminator's loss"] = 100 * scores["replaced_loss"] / scores["replaced_baseline_loss"]
    return figures


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
