"""StructBERT: it learns the order of words, and of sentences.

The sentences follow a small grammar, and say "first", "second" and so on. After pretraining, each model is
frozen, and its heads train on StructBERT's tasks. Only tokens that moved are scored, where copying gets none
right. The claim is refuted if `bert` does as well at putting them back, or at telling next from previous from
elsewhere.
"""

import numpy as np

import claim
import toy
from verdict import CHANCE, Claim, Gap

GRAMMAR = toy.Grammar(4)
LENGTH = 21  # room for one sentence in each segment
ARMS = {"structbert": "structbert", "bert": "bert"}
POSITIVE_CONTROL = Gap("Sentences", "bert", CHANCE, 10)
CHANCES = {"Moved tokens": 100 / GRAMMAR.words.size, "Sentences": 100 / 3}
CLAIMS = [
    Claim(
        "StructBERT learns the order of words",
        [Gap("Moved tokens", "structbert", "bert", 3)],
        POSITIVE_CONTROL,
    ),
    Claim(
        "StructBERT learns the order of sentences",
        [Gap("Sentences", "structbert", "bert", 3)],
        POSITIVE_CONTROL,
    ),
]


def document(rng):
    return [" ".join([ordinal, *GRAMMAR.sentence(rng, 7), "."]) for ordinal in toy.ORDINALS]


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    known, unseen = ([document(rng) for _ in range(claim.sized(options, count))] for count in (2000, 200))
    model = claim.train(options, objective, known, seed, 800, max_length=LENGTH, dropout=0).model
    heads_alone = {"model": model, "freeze": 2, "lr": 3e-3, "max_length": LENGTH, "eval": unseen}
    scores = claim.train(options, "structbert", known, seed, 150, **heads_alone)[-1]
    return {"Moved tokens": scores["word_order_moved_accuracy"], "Sentences": scores["sentence_accuracy"]}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
