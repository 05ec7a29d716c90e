"""Wang and Liu: the temperature trades uniformity against tolerance.

Free points on a circle start crowded in five topics, as in examples/temperature.py. Tolerance is the mean
cosine within a topic, and a lower uniformity is a more even spread. The claim is refuted if a low temperature
does not spread the points more evenly, or does so at no cost to tolerance; or if shuffled topics are
tolerated as well.
"""

import numpy as np

import claim
import tinyct
from tinyct import losses
from verdict import Claim, Gap

ARMS = {"t=0.1": 0.1, "t=1": 1.0, "t=5": 5.0}
CHANCES = {}
CLAIMS = [
    Claim(
        "The temperature trades uniformity against tolerance",
        [Gap("Uniformity", "t=5", "t=0.1", 0.05), Gap("Tolerance", "t=5", "t=0.1", 0.05)],
        positive_control=Gap("Tolerance", "t=5", "t=5", 0.2, low_measure="Topics shuffled"),
    ),
]


def tolerance(x, topics):
    same = (topics[:, None] == topics) & ~np.eye(len(x), dtype=bool)
    return (x @ x.T)[same].mean()


def run(options, temperature, seed):
    rng = np.random.default_rng(seed)
    topics = rng.integers(5, size=200)
    angles = 0.5 * topics + rng.normal(0, 0.05, len(topics))
    points = tinyct.Tensor(np.stack([np.cos(angles), np.sin(angles)], axis=1), requires_grad=True)
    optimizer = tinyct.optim.SGD(
        [points], lr=0.1 * temperature * len(topics)
    )  # the gradient goes as 1 / both
    for _ in range(claim.sized(options, 200)):
        a, b = (points + rng.normal(0, 0.02, points.shape) for _ in range(2))
        losses.nt_xent(a, b, temperature).backward()
        optimizer.step()
        optimizer.zero_grad()
        points.data = tinyct.nn.normalize(points).data
    return {
        "Uniformity": losses.uniformity(points).item(),
        "Tolerance": tolerance(points.data, topics),
        "Topics shuffled": tolerance(points.data, rng.permutation(topics)),
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
