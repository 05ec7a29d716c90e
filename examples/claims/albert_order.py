"""ALBERT: next-sentence prediction learns only the topic, and sentence-order prediction learns the order.

A document keeps to one topic, and its sentences say "first", "second" and so on. Two copies of one model
train on the two tasks, and each is then set both. The claim is refuted if BERT's task teaches the order
nearly as well as ALBERT's does, or if it does not teach its own task better than it teaches the order.
"""

import numpy as np

import claim
import tinyct
import toy
from verdict import CHANCE, Claim, Gap

TOPICS = toy.groups(20, 4)
LENGTH = 17  # room for one sentence in each segment
ARMS = {"NSP": "bert", "SOP": "albert"}
CHANCES = {"Order": 50, "Topic": 50}
CLAIMS = [
    Claim(
        "NSP learns the topic, and SOP learns the order",
        [Gap("Order", "SOP", "NSP", 10), Gap("Topic", "NSP", "NSP", 10, low_measure="Order")],
        positive_control=Gap("Topic", "NSP", CHANCE, 10),
    ),
]


def document(rng):
    topic = TOPICS[rng.integers(len(TOPICS))]
    return [f"{ordinal} {' '.join(rng.choice(topic, 4))} {toy.fillers(rng)} ." for ordinal in toy.ORDINALS]


def run(options, objective, seed):
    rng = np.random.default_rng(seed)
    known, unseen = ([document(rng) for _ in range(claim.sized(options, count))] for count in (2000, 200))
    model = tinyct.train("bert", known, steps=0, seed=seed).model
    claim.train(
        options, objective, known, seed, 700, model=model, lr=1e-3, warmup=0.1, dropout=0, max_length=LENGTH
    )
    return {
        "Topic": claim.held_out(model, "bert", unseen, max_length=LENGTH)["next_accuracy"],
        "Order": claim.held_out(model, "albert", unseen, max_length=LENGTH)["order_accuracy"],
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
