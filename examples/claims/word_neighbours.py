"""Skip-gram, CBOW and GloVe: its neighbours give a word its meaning.

In a small grammar, only a word's neighbours show its class. The claim is refuted if a word's nearest word is
as often of its own class when the words are shuffled across the corpus, which keeps their frequencies.
"""

import numpy as np

import claim
import tinyct
import toy
from claim import Gap

GRAMMAR = toy.Grammar(30)
METHODS = "skipgram", "cbow", "glove"
ARMS = {"Sentences": False, "Words shuffled": True}
GAPS = [Gap(method, "Sentences", "Words shuffled", 20) for method in METHODS]


def run(options, is_shuffled, seed):
    rng = np.random.default_rng(seed)
    text = np.array([GRAMMAR.sentence(rng) for _ in range(claim.sized(options, 10_000))])
    if is_shuffled:
        text = rng.permutation(text.ravel()).reshape(text.shape)
    lines = [" ".join(words) for words in text]
    classes = np.array([*GRAMMAR.class_of.values()])
    figures = {}
    for method in METHODS:
        model = tinyct.train(method, lines, seed=seed, dimensions=32, min_count=1).model
        x = model.encode([*GRAMMAR.class_of], normalize_embeddings=True)
        nearest = (x @ x.T - 2 * np.eye(len(x))).argmax(axis=1)
        figures[method] = 100 * np.mean(classes[nearest] == classes)
    return figures


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
