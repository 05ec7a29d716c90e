"""SimCLR: two random views of an image must find each other. What the views change, the vectors forget.

The images here are shapes of any colour, size and place. No label is used until the probe.
augmentations.py draws the views.
"""

import numpy as np

import tinyct
from common import split, start, train
from tinyct.data.images import image_files
from tinyct.vision.geometry import squares

options = start(
    __doc__, "a folder of pictures, with a subfolder for each class; or an .npz (default: shapes)"
)
rng = np.random.default_rng(0)


def shape() -> tuple[np.ndarray, str]:
    y, x = (np.indices((32, 32)) - rng.uniform(11, 21, (2, 1, 1))) / rng.uniform(7, 11)
    r, across = np.hypot(x, y), np.maximum(abs(x), abs(y))
    shapes = {"disc": r < 1, "ring": abs(r - 0.8) < 0.2, "square": across < 0.85}
    shapes |= {"cross": (across < 1) & (abs(x * y) < 0.08), "triangle": (y < 0.8) & (2 * abs(x) < y + 1)}
    name, (ink, left, right) = str(rng.choice([*shapes])), rng.uniform(0, 255, (3, 3))
    return np.where(shapes[name][..., None], ink, np.linspace(left, right, 32)).astype(np.uint8), name


if options.data:
    given = image_files(options.data)
    rows = [*zip(squares(given, 32), (each.label for each in given))]
else:
    rows = [shape() for _ in range(100 if options.quick else 3000)]
known, held_out = split([rows[n] for n in rng.permutation(len(rows))])
(images, labels), (test_images, test_labels) = ((np.array(x), y) for x, y in (zip(*known), zip(*held_out)))

for when, steps in ("Untrained", 0), ("Trained", 300):
    model = train(options, "simclr", images, steps, batch_size=128, area=0.5).model
    vectors, test_vectors = model.encode(images), model.encode(test_images)
    if len(set(labels)) > 1:
        scores = tinyct.tasks.probe(vectors, labels, test_vectors, test_labels)
        print(f"{when}: {scores['linear']:.0f}% by a linear probe, {scores['knn']:.0f}% by neighbours")
