"""BYOL: the predictor and the stop-gradient keep all pictures from one vector.

The variance of the unit projections, summed over their values, is at most 1, and is 0 in a collapse.
The claim is refuted if the variance does not at least halve when either is taken away.
"""

from dataclasses import dataclass

import claim
import on_pictures
import tinyct
from tinyct.objectives import BYOL
from verdict import Claim, Gap


@dataclass(eq=False)
class NoPredictor(BYOL):
    def setup(self, context):
        super().setup(context)
        self.predictor = lambda z, batch_stats: z


@dataclass(eq=False)
class NoStopGradient(BYOL):
    """The target is the trained network's own z, and takes a gradient."""

    def embed(self, batch):
        z = self.online(self.views(batch, 2), self.batch_stats)
        return self.predictor(z, self.batch_stats), tinyct.nn.concatenate(z[len(batch) :], z[: len(batch)])

    def loss(self, embeddings, batch):
        return 2 * tinyct.losses.alignment(*embeddings)


ARMS = {
    "byol": (BYOL, 200),
    "no predictor": (NoPredictor, 200),
    "no stop-gradient": (NoStopGradient, 200),
    "untrained": (BYOL, 0),
}
CHANCES = on_pictures.CHANCES
CLAIMS = [
    Claim(
        "BYOL needs its predictor and its stop-gradient",
        [
            Gap("Variance", "byol", control, 2, is_ratio=True)
            for control in ("no predictor", "no stop-gradient")
        ],
        positive_control=Gap("Shape", "byol", "untrained", 10),
    ),
]


def run(options, arm, seed):
    kind, steps = arm
    known, test = on_pictures.data(options, seed)
    objective = kind()
    model = on_pictures.train(options, known.images, seed, objective=objective, steps=steps)
    with tinyct.no_grad():
        z = tinyct.nn.normalize(objective.online(model.images(test.images), None)).data
    return {
        "Variance": z.var(axis=0).sum(),
        "Shape": on_pictures.probe(model.encode(test.images), test.shape),
    }


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
