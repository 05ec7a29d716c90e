"""CogLTX: a judge finds what truncation loses.

One sentence decides a text's label. It is planted past the length limit, and nothing marks it. The claim is
refuted if CogLTX labels new texts no better than a classifier that reads their start.
"""

import numpy as np

import claim
import toy
from claim import Gap
from tinyct import tasks

CLUES = {"yes": "The committee approved the plan.", "no": "The committee rejected the plan."}
GRAMMAR = toy.Grammar(20)
ARMS = {"cogltx": "cogltx", "Truncation": "classify"}
GAPS = [Gap("Accuracy", "cogltx", "Truncation", 20)]


def document(rng, label):
    sentences = [" ".join(GRAMMAR.sentence(rng, 7)).capitalize() + "." for _ in range(14)]
    sentences.insert(rng.integers(7, 15), CLUES[label])
    return " ".join(sentences), label


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (
        [document(rng, label) for label in [*CLUES] * claim.sized(options, n)] for n in (200, 100)
    )
    model = claim.train(options, objective, known, seed, 150, batch_size=8, max_length=48).model
    return {"Accuracy": tasks.evaluate_classifier(model, unseen)["accuracy"]}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
