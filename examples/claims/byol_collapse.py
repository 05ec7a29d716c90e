"""BYOL: the predictor and the stop-gradient keep all pictures from one vector.

The spread is the variance of the unit projections, summed over their values: 1 at most, and 0 in a collapse.
The claim is refuted if the spread does not at least halve when either is taken away.
"""

from dataclasses import dataclass

import claim
import on_pictures
import tinyct
from claim import Gap
from tinyct.objectives import BYOL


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


ARMS = {"byol": BYOL, "No predictor": NoPredictor, "No stop-gradient": NoStopGradient}
GAPS = [Gap("Spread", "byol", control, 2, times=True) for control in ("No predictor", "No stop-gradient")]


def run(options, kind, seed):
    known, test = on_pictures.data(options, seed)
    objective = kind()
    model = on_pictures.train(options, known.images, seed, objective=objective)
    with tinyct.no_grad():
        z = tinyct.nn.normalize(objective.online(model.images(test.images), None)).data
    return {"Spread": z.var(axis=0).sum(), "Shape": on_pictures.probe(model.encode(test.images), test.shape)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
