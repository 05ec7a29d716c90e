"""CogLTX: a judge finds what truncation loses.

One sentence decides a text's label. It is planted past the length limit, and nothing marks it. The claim is
refuted if CogLTX labels new texts no better than a classifier that reads their start.
"""

import numpy as np

import claim
import toy
from tinyct import tasks
from verdict import CHANCE, Claim, Gap

CLUES = {"yes": "The committee approved the plan.", "no": "The committee rejected the plan."}
GRAMMAR = toy.Grammar(20)
EARLY, LATE = range(3), range(7, 15)  # where the clue may stand, among the sentences
ARMS = {"cogltx": ("cogltx", LATE), "truncation": ("classify", LATE), "clue first": ("classify", EARLY)}
CHANCES = {"Accuracy": 50}
CLAIMS = [
    Claim(
        "CogLTX finds a sentence that truncation loses",
        [Gap("Accuracy", "cogltx", "truncation", 20)],
        positive_control=Gap("Accuracy", "clue first", CHANCE, 20),
        is_demonstration=True,
    ),
]


def document(rng, label, places):
    sentences = [" ".join(GRAMMAR.sentence(rng, 7)).capitalize() + "." for _ in range(14)]
    sentences.insert(rng.choice(places), CLUES[label])
    return " ".join(sentences), label


def run(options, arm, seed):
    objective, places = arm
    rng = np.random.default_rng(seed)
    known, unseen = (
        [document(rng, label, places) for label in [*CLUES] * claim.sized(options, n)] for n in (200, 100)
    )
    model = claim.train(options, objective, known, seed, 150, batch_size=8, max_length=48).model
    return {"Accuracy": tasks.evaluate_classifier(model, unseen)["accuracy"]}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
