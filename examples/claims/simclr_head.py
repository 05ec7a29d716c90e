"""SimCLR: the projection head drops what the views change, and h, before it, keeps that.

The views change colours. The claim is refuted if a probe tells the ink's colour as well from z as from h, or
from the h of a model without a head.
"""

import claim
import on_pictures
import tinyct
from claim import Gap
from tinyct.objectives import SimCLR

ARMS = {"Two layers": 2, "head=0": 0}
GAPS = [
    Gap("Colour from h", "Two layers", "Two layers", 3, than="Colour from z"),
    Gap("Colour from h", "Two layers", "head=0", 3),
]


def run(options, layers, seed):
    known, test = on_pictures.data(options, seed)
    objective = SimCLR(head=layers)
    vectors = {"h": on_pictures.train(options, known.images, seed, objective=objective).encode(test.images)}
    if layers:
        vectors["z"] = objective.projection(tinyct.Tensor(vectors["h"]), None).data
    figures = {}
    for name, x in vectors.items():
        figures[f"Colour from {name}"] = on_pictures.probe(x, test.colour)
        figures[f"Shape from {name}"] = on_pictures.probe(x, test.shape)
    return figures


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, GAPS)
