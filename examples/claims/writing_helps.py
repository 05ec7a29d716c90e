"""GPT, T5 and BART: learning to write text helps a later task.

Each model pretrains on a small grammar. It is then tuned on 120 phrases, each labelled with the class of its
first word, which is too few to meet most words. The claim is refuted if the same model does as well without
the pretraining.
"""

import numpy as np

import claim
import toy
from claim import Gap
from tinyct import tasks

GRAMMAR = toy.Grammar(20)
METHODS = "gpt", "t5", "seq2seq"
ARMS = {"Pretrained": 300, "Not pretrained": 0}
GAPS = [Gap(method, "Pretrained", "Not pretrained", 5) for method in METHODS]


def run(options, steps, seed):
    rng = np.random.default_rng(seed)
    documents = GRAMMAR.documents(rng, claim.sized(options, 3000))
    phrases = [GRAMMAR.sentence(rng, 2) for _ in range(120 + claim.sized(options, 600))]
    rows = [(" ".join(words), GRAMMAR.class_of[words[0]]) for words in phrases]
    figures = {}
    for method in METHODS:
        model = claim.train(
            options, method, documents, seed, steps, max_length=32, batch_size=16, dropout=0
        ).model
        claim.train(options, "classify", rows[:120], seed, 100, model=model, lr=5e-4)
        figures[method] = tasks.evaluate_classifier(model, rows[120:])["accuracy"]
    return figures


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
