"""GPT, T5 and BART: learning to write text helps a later task.

Each model pretrains on a small grammar. It is then tuned on 120 phrases, each labelled with the class of its
first word, which is too few to meet most words. The claim is refuted if the same model does as well without
the pretraining.
"""

import numpy as np

import claim
import toy
from tinyct import tasks
from verdict import Claim, Gap

GRAMMAR = toy.Grammar(20)
METHODS = {"gpt": "GPT", "t5": "T5", "seq2seq": "BART"}
T5_STEPS, T5_MASK_RATE = 4, 0.5  # T5 predicts few tokens, so it gets more masks and four times the steps
ARMS = {
    "pretrained": (300, 120),
    "new": (0, 120),
    "more labels": (0, 1200),
}  # steps of pretraining, and labels
CHANCES = dict.fromkeys(METHODS, 100 / 12)
CLAIMS = [
    Claim(
        f"{name}'s pretraining helps a later task",
        [Gap(method, "pretrained", "new", 5)],
        positive_control=Gap(method, "more labels", "new", 5),
    )
    for method, name in METHODS.items()
]


def run(options, arm, seed):
    steps, labels = arm
    rng = np.random.default_rng(seed)
    documents = GRAMMAR.documents(rng, claim.sized(options, 3000))
    phrases = [GRAMMAR.sentence(rng, 2) for _ in range(600 + labels)]
    rows = [(" ".join(words), GRAMMAR.class_of[words[0]]) for words in phrases]
    figures = {}
    for method in METHODS:
        settings = {"max_length": 32, "batch_size": 16, "dropout": 0}
        own_steps = steps
        if method == "t5":
            own_steps *= T5_STEPS
            settings["mask_rate"] = T5_MASK_RATE
        model = claim.train(options, method, documents, seed, own_steps, **settings).model
        claim.train(options, "classify", rows[600:], seed, 100, model=model, lr=5e-4)
        figures[method] = tasks.evaluate_classifier(model, rows[: claim.sized(options, 600)])["accuracy"]
    return figures


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
