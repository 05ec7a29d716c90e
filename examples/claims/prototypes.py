"""Prototypical contrastive learning: a pull to the centres makes better clusters.

A new model trains on texts of eight topics, with no labels. k-means then groups unseen texts, and NMI
compares the groups with the topics. The claim is refuted if instance discrimination alone comes within three
points.
"""

import numpy as np

import claim
import tinyct
import toy
from verdict import Claim, Gap

TOPICS = 8
OWN_WORDS = 3  # of a text's ten. With five, every trained arm is at the ceiling.
ARMS = {"clustering": {"steps": 160}, "no pull": {"steps": 160, "weight": 0}, "untrained": {"steps": 0}}
CHANCES = {"NMI": 0}
CLAIMS = [
    Claim(
        "A pull to the centres makes better clusters",
        [Gap("NMI", "clustering", "no pull", 3)],
        positive_control=Gap("NMI", "no pull", "untrained", 10),
    ),
]


def entropy(*labels):
    _, counts = np.unique(labels, axis=1, return_counts=True)
    p = counts / counts.sum()
    return -p @ np.log(p)


def run(options, settings, seed):
    rng = np.random.default_rng(seed)
    known, unseen = (toy.on_topics(rng, claim.sized(options, 1024), TOPICS, OWN_WORDS) for _ in range(2))
    model = claim.train(
        options, "clustering", [text for text, _ in known], seed, clusters=TOPICS, **settings
    ).model
    texts, topics = zip(*unseen)
    clusters = tinyct.tasks.kmeans(model.encode(texts, normalize_embeddings=True), TOPICS)
    apart = entropy(clusters) + entropy(topics)
    return {"NMI": 100 * 2 * (apart - entropy(clusters, topics)) / apart}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
