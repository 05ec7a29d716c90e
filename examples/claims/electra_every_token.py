"""ELECTRA: judging every token learns faster than predicting a few.

Each model trains on a small grammar for the same seconds. As time passes, a probe tells a word's class from
its vector, for words that the probe has not met. The claim is refuted if, on average over that time, ELECTRA
is not ahead of the masked language model, and of an ELECTRA that judges only the chosen 15%.
"""

import contextlib
import time
from dataclasses import dataclass

import numpy as np

import claim
import tinyct
import toy
from claim import Gap
from tinyct.objectives import ELECTRA
from tinyct.objectives.pretraining.base import targets_of

# Sized so that `bert` gets past chance. With 30 words in a class, and the usual moves, no arm does.
GRAMMAR = toy.Grammar(8, moves=(0, 1))
SECONDS = 20, 40, 80


@dataclass(eq=False)
class ChosenOnly(ELECTRA):
    def predict(self, batch):
        predictions = super().predict(batch)
        logits, replaced = predictions["replaced"]
        rows, _ = targets_of("mlm", batch)
        return predictions | {"replaced": (logits[rows], replaced[rows])}


ARMS = {"electra": ELECTRA, "bert": "bert", "electra on 15%": ChosenOnly}
GAPS = [Gap("Mean", "electra", "bert", 3), Gap("Mean", "electra", "electra on 15%", 3)]


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    documents = GRAMMAR.documents(rng, claim.sized(options, 6000))
    words = rng.permutation([*GRAMMAR.class_of]).tolist()
    model = tinyct.train(objective, documents, steps=0, seed=seed).model
    vectors, clock = [], []

    def look(record):
        clock.append(time.process_time())
        if options.quick or clock[-1] - clock[0] >= SECONDS[len(vectors)]:
            vectors.append(model.encode(words))
        if len(vectors) == len(SECONDS):
            raise InterruptedError

    with contextlib.suppress(InterruptedError):  # so many steps that the learning rate stays level
        settings = {"steps": 10**6, "lr": 1e-3, "dropout": 0, "max_length": 32, "batch_size": 16}
        tinyct.train(objective, documents, model=model, seed=seed, callback=look, **settings)
    classes = [GRAMMAR.class_of[word] for word in words]
    scores = {
        f"After {seconds} s": toy.probe(x, classes, len(words) // 2) for seconds, x in zip(SECONDS, vectors)
    }
    return scores | {"Mean": np.mean([*scores.values()])}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
