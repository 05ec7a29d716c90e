"""Robinson et al. (arXiv:2106.11230): an easy feature hides others, and shifted logits help.

The views leave the colours alone, so those suffice to match them. The first part is refuted if a probe tells
the shape no better when the pictures have no colours to go by; the second, if shifting the logits does not
gain a point.
"""

from dataclasses import dataclass

import numpy as np

import claim
import on_pictures
from tinyct import nn
from tinyct.objectives import SimCLR
from verdict import CHANCE, Claim, Gap


@dataclass(eq=False)
class Shifted(SimCLR):
    """Implicit feature modification: InfoNCE, averaged with InfoNCE on cosines moved the wrong way."""

    epsilon: float = 0.1

    def loss(self, embeddings, batch):
        a, b = map(nn.normalize, embeddings)
        cosines = a @ b.T  # (N, N), with the positives on the diagonal
        harder = cosines + self.epsilon * (1 - 2 * np.eye(len(a)))
        plain, shifted = (
            nn.cross_entropy(x / self.temperature, targets=np.arange(len(a))) for x in (cosines, harder)
        )
        return (plain + shifted) / 2


ARMS = {"InfoNCE": (0.0, False), "shifted": (0.1, False), "white on black": (0.0, True)}
POSITIVE_CONTROL = Gap("Shape", "white on black", CHANCE, 20)
CHANCES = on_pictures.CHANCES
CLAIMS = [
    Claim("An easy feature hides others", [Gap("Shape", "white on black", "InfoNCE", 3)], POSITIVE_CONTROL),
    Claim(
        "Shifted logits bring the hidden feature back",
        [Gap("Shape", "shifted", "InfoNCE", 1)],
        POSITIVE_CONTROL,
    ),
]


def white_on_black(images):
    x = images.sum(axis=3, keepdims=True, dtype=float)
    x = abs(x - x[:, :1, :1])  # a corner is of the ground
    return (255 * x / x.max(axis=(1, 2), keepdims=True).clip(1)).astype(np.uint8).repeat(3, axis=3)


def run(options, arm, seed):
    epsilon, is_plain = arm
    known, test = on_pictures.data(options, seed)
    images, test_images = (white_on_black(x.images) if is_plain else x.images for x in (known, test))
    model = on_pictures.train(options, images, seed, objective=Shifted, epsilon=epsilon, augment="crop,flip")
    return {"Shape": on_pictures.probe(model.encode(test_images), test.shape)}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
