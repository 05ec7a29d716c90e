"""Skip-gram, CBOW and GloVe: its neighbours give a word its meaning.

In a small grammar, only a word's neighbours show its class. The claim is refuted if a word's nearest word is
as often of its own class when the words are shuffled across the corpus, which keeps their frequencies.
"""

import numpy as np

import claim
import tinyct
import toy
from verdict import CHANCE, Claim, Gap

GRAMMAR = toy.Grammar(30)
METHODS = "skipgram", "cbow", "glove"
ARMS = {"sentences": False, "shuffled words": True}
CHANCES = dict.fromkeys([*METHODS, "Counts"], 100 / 12)
CLAIMS = [
    Claim(
        "Its neighbours give a word its meaning",
        [Gap(method, "sentences", "shuffled words", 20) for method in METHODS],
        positive_control=Gap("Counts", "sentences", CHANCE, 20),
    ),
]


def nearest_of_own_class(vectors):
    x = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    nearest = (x @ x.T - 2 * np.eye(len(x))).argmax(axis=1)
    classes = np.array([*GRAMMAR.class_of.values()])
    return 100 * np.mean(classes[nearest] == classes)


def next_word_counts(text):
    """Return how often each word follows each word. These rows are word vectors that need no training."""
    index = {word: n for n, word in enumerate(GRAMMAR.class_of)}
    ids = np.vectorize(index.get)(text)
    counts = np.zeros((len(index), len(index)))
    np.add.at(counts, (ids[:, :-1], ids[:, 1:]), 1)
    return counts


def run(options, is_shuffled, seed):
    rng = np.random.default_rng(seed)
    text = np.array([GRAMMAR.sentence(rng) for _ in range(claim.sized(options, 10_000))])
    if is_shuffled:
        text = rng.permutation(text.ravel()).reshape(text.shape)
    lines = [" ".join(words) for words in text]
    figures = {"Counts": nearest_of_own_class(next_word_counts(text))}
    for method in METHODS:
        model = tinyct.train(method, lines, seed=seed, dimensions=32, min_count=1).model
        figures[method] = nearest_of_own_class(model.encode([*GRAMMAR.class_of]))
    return figures


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
