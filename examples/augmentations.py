"""Each augmentation of an image alone, and then the random views that SimCLR makes of it.

The photograph is the U.S. Navy's of Grace Hopper, which is in the public domain and comes with matplotlib.
"""

import functools

import numpy as np

from common import picture, start
from tinyct.backend import to_device, to_host
from tinyct.data.images import image_files
from tinyct.errors import require
from tinyct.objectives.images.base import SIMCLR_VIEWS
from tinyct.vision.augment import AUGMENTATIONS, DRAWS, jitter
from tinyct.vision.geometry import as_images, squares

options = start(__doc__, "a folder of pictures, or an .npz: the first is drawn (default: a photograph)")
if options.data:
    source = options.data
else:
    matplotlib = require("matplotlib", "plot", "this example")
    source = [f"{matplotlib.get_data_path()}/sample_data/grace_hopper.jpg"]
x = as_images(to_device(squares(image_files(source)[:1], 128), options.device))  # (1, 3, S, S), from 0 to 1

augmentations = AUGMENTATIONS | {"jitter": functools.partial(jitter, strength=0.5)}  # as for small images
rng = np.random.default_rng(0)
images = {"original": x}
for name, augment in augmentations.items():
    draws = rng.random((1, DRAWS))
    draws[0, :2] = (0.3 if name == "rotate" else 0.15), 0.9  # so that it is applied, and strongly
    images[name] = augment(x, draws)
for n in range(1, 6):
    view = x
    for name in SIMCLR_VIEWS:
        view = augmentations[name](view, rng.random((1, DRAWS)))
    images[f"SimCLR view {n}"] = view

with picture(options, "augmentations", (7, 4.9), 3, 5) as panels:
    for axes, (name, image) in zip(panels.flat, images.items()):
        axes.imshow(to_host(image[0]).transpose(1, 2, 0).clip(0, 1))
        axes.set_title(name)
        axes.axis("off")
