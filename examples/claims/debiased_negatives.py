"""The debiased loss: allowing for false negatives helps.

With two shapes, half of a picture's negatives have its own shape. Leaving those out by their labels is the
ceiling. The claim is refuted if tau_plus = 0.5 does not gain a point on tau_plus = 0.
"""

import tempfile
from dataclasses import dataclass

import numpy as np

import claim
import on_pictures
from claim import Gap
from tinyct import losses
from tinyct.objectives import SimCLR


@dataclass(eq=False)
class TrueNegatives(SimCLR):
    def loss(self, embeddings, batch):
        return losses.debiased(*embeddings, tau_plus=0, groups=[item.label for item in batch])


ARMS = {
    "tau_plus=0.5": {"loss": "debiased", "temperature": 0.5, "tau_plus": 0.5},
    "tau_plus=0": {"loss": "debiased", "temperature": 0.5, "tau_plus": 0},
    "True negatives": {"objective": TrueNegatives},
}
GAPS = [Gap("Shape", "tau_plus=0.5", "tau_plus=0", 1)]


def run(options, settings, seed):
    known, test = on_pictures.data(options, seed, ("disc", "square"))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/shapes.npz", images=known.images, labels=known.shape)
        model = on_pictures.train(options, f"{folder}/shapes.npz", seed, **settings)
    return {"Shape": on_pictures.probe(model.encode(test.images), test.shape)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
