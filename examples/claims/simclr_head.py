"""SimCLR: the projection head drops what the views change, and h, before it, keeps that.

The views change colours. The claim is refuted if a probe tells the ink's colour as well from z as from h, or
from the h of a model without a head.
"""

import claim
import on_pictures
import tinyct
from tinyct.objectives import SimCLR
from verdict import CHANCE, Claim, Gap

ARMS = {"simclr": 2, "no head": 0}  # layers of the head
CHANCES = {"Colour from h": 100 / 3, "Shape from z": 20}
CLAIMS = [
    Claim(
        "The projection head drops what the views change",
        [
            Gap("Colour from h", "simclr", "simclr", 3, low_measure="Colour from z"),
            Gap("Colour from h", "simclr", "no head", 3),
        ],
        positive_control=Gap("Shape from z", "simclr", CHANCE, 20),
    ),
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
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
