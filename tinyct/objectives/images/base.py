"""What the objectives for images share: the settings of a new network, random views, and batch statistics."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tinyct import backend
from tinyct.autograd.noise import fold
from tinyct.backend import Array
from tinyct.data.images import ImageDataset, load_images
from tinyct.errors import TinyctError, warn
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.images.networks import SHAPES, ImageConfig
from tinyct.nn.convolution import BatchNorm, ProjectionHead
from tinyct.nn.layers import Init, normal
from tinyct.objectives.base import Context, Defaults, Description, Objective
from tinyct.objectives.settings import ABLATIONS
from tinyct.vision.augment import AUGMENTATIONS, DRAWS

SIMCLR_VIEWS = ("crop", "flip", "jitter", "grey", "blur")
PART_PIXELS = 1 << 17  # that one thread augments at a time

# For a ViT, a DINOv2 or a ResNet from transformers.
PRETRAINED_LR = {"transformer": 1e-5, "resnet": 1e-4}  # a new network's would wipe out what they know
PRETRAINED_CHUNK = {"cpu": 16, "cuda": 64}  # the backward pass keeps 100 MB or more of each view
DROPOUTS = "hidden_dropout_prob", "attention_probs_dropout_prob", "drop_path_rate"


class ImageItem(NamedTuple):
    """An image, prepared. Its views are made from its key when they are needed, on the model's device."""

    pixels: np.ndarray
    key: int
    label: str


@dataclass(eq=False)
class ImageObjective(Objective):
    augment: tuple[Any, ...] = SIMCLR_VIEWS  # names, or functions like those of vision/augment.py
    area: float | None = None  # the least that a crop keeps
    strength: float | None = None  # of the jitter

    encoder_: str | None = None  # this and the next seven describe a new model: see ImageConfig
    image_size: int | None = None
    depth: int | None = None
    width: int | None = None
    norm: str | None = None
    selective: bool | None = None
    dilation: int | None = None
    patch: int | None = None

    encoder: ImageEncoder = dataclasses.field(init=False, repr=False)  # type: ignore[assignment]
    layouts = ("image",)
    kinds = (IMAGES,)
    defaults = Defaults(batch_size=128, epochs=35, lr=3e-3, weight_decay=0.3, chunk_size=1 << 30)
    network: ClassVar[str] = "resnet"  # of a new model
    evaluator = "probe"

    def setup(self, context: Context) -> None:
        self.encoder = context.encoder
        self.tokenize = None
        for name, value in self.network_settings().items():
            current = getattr(self.encoder.config, name)
            if value != current:
                raise TinyctError(f"the model's {name} is {current}, and cannot become {value}")
        checkpoint_config = {} if self.encoder.origin is None else self.encoder.origin.config
        if dropouts := [key for key in DROPOUTS if checkpoint_config.get(key)]:
            warn(f"images are trained without dropout, so without the model's {' and '.join(dropouts)}")
        self.stages = self.augmentations()
        self.batch_stats: dict[BatchNorm, list[Array]] = {}  # each norm notes its last batch's here

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[ImageItem]:
        return [ImageItem(pixels, key, label) for (pixels, label), key in zip(examples, keys.tolist())]

    def views(self, batch: list[ImageItem], count: int) -> Array:
        """Return augmented views (count * N, 3, S, S): all first views, then all second views."""
        keys = fold([item.key for item in batch], np.arange(count)[:, None]).ravel()
        pixels = np.stack([item.pixels for item in batch] * count)
        device = self.encoder.device
        size = max(PART_PIXELS // self.encoder.config.image_size**2, 1) if device == "cpu" else len(keys)

        def part(start: int) -> Array:
            rows = slice(start, start + size)
            x = self.encoder.images(pixels[rows])
            for n, augment in enumerate(self.stages):
                uniform = fold(fold(keys[rows, None], n), np.arange(DRAWS)) / 2**32  # each image's own draws
                x = augment(x, uniform)
            return x

        parts = backend.parallel_map(part, range(0, len(keys), size), device)
        return backend.array_module(parts[0]).concatenate(parts)

    def after_step(self, step: int) -> None:
        """Update the norms' running statistics: a moving average, which for a new model starts as a mean."""
        rate = 0.1 if self.is_pretrained() else max(0.1, 1 / step)
        for norm, statistics in self.batch_stats.items():
            norm.update_ema(statistics, rate)

    def augmentations(self) -> list[Any]:
        """Return the augmentations. Small images get gentler crops and colours, and by default no blur."""
        small = self.encoder.config.image_size <= 64
        area, strength = (0.2, 0.5) if small else (0.08, 1.0)
        area = area if self.area is None else self.area
        strength = strength if self.strength is None else self.strength
        if not 0 < area <= 1 or strength < 0:
            raise TinyctError("area is a share of the image, above 0, and strength is at least 0")
        known = AUGMENTATIONS | {"gray": AUGMENTATIONS["grey"]}
        known["crop"] = functools.partial(known["crop"], area=area)
        known["jitter"] = functools.partial(known["jitter"], strength=strength)
        names = [name for name in self.augment if name != "none"]
        if small and self.augment is SIMCLR_VIEWS:
            names.remove("blur")
        for name in names:
            if not callable(name) and name not in known:
                raise TinyctError(f"there is no augmentation {name!r}: take {', '.join(AUGMENTATIONS)}")
        return [name if callable(name) else known[name] for name in names]

    def new_model(self, texts: Iterable[Any], size: str, vocab_size: int, length: int, seed: int) -> Any:
        pictures = list(texts)
        largest, shapes = SHAPES[size]
        network = self.encoder_ or self.network
        depth, width = shapes.get(network, (1, 1))  # ImageConfig refuses an unknown network
        image_size = default_image_size(pictures, largest) if self.image_size is None else self.image_size
        patch = 0
        if self.patches_across():
            patch = max(image_size // self.patches_across(), 16 if network == "multiscale" else 2)
        defaults: dict[str, Any] = {
            "network": network,
            "image_size": image_size,
            "depth": depth,
            "width": width,
            "patch": patch,
        }
        return ImageEncoder(ImageConfig(**defaults | self.network_settings()), normal(seed))

    def patches_across(self) -> int:
        """Return how many of a new model's patches, side by side, span an image; 0 to read it whole."""
        return 0

    def network_settings(self) -> dict[str, Any]:
        """Return the fields of ImageConfig that the user gave."""
        given = {field.name: getattr(self, field.name) for field in dataclasses.fields(ImageConfig)}
        given["network"] = self.encoder_
        return {name: value for name, value in given.items() if value is not None}

    def is_pretrained(self) -> bool:
        """Return whether the model is of one of transformers' families. Before `setup`, there is none."""
        return hasattr(self, "encoder") and self.encoder.origin is not None

    def get_defaults(self) -> Defaults:
        if self.is_pretrained():
            return self.defaults._replace(chunk_size=PRETRAINED_CHUNK[self.encoder.device])
        return self.defaults

    def default_lr(self, scratch: bool) -> float:
        if self.is_pretrained():
            return PRETRAINED_LR[self.encoder.config.network]
        lr = self.get_defaults().lr
        return lr * 0.3 if self.encoder.config.network == "transformer" else lr

    def load_data(self, data: Any, corpus: Any, read_options: dict[str, Any]) -> ImageDataset:
        pictures = load_images(data, labelled=self.accepts() == ("labelled image",), **read_options)
        if len(pictures) < 2:
            raise TinyctError("training needs at least two images")
        return ImageDataset(pictures)

    def make_examples(self, dataset: Any, encoder: Any, length: int, cache: Any) -> tuple[Sequence[Any], Any]:
        return dataset.examples(encoder.pixels), None

    def describe(self, item: ImageItem) -> Description:
        c = self.encoder.config
        stages = ", ".join(getattr(stage, "func", stage).__name__ for stage in self.stages)
        patches = f", in patches of {c.patch}" if c.patch else ""
        yield "input", f"views of {c.image_size} x {c.image_size}{patches}, by {stages or 'no change'}"
        yield "encoder", f"{c.network}, depth {c.depth}, width {c.width}"
        if type(self) in ABLATIONS or type(self) in ABLATIONS.values():  # `embed` gives anchors and targets
            counts = [x.shape[1] if x.data.ndim == 3 else 1 for x in self.embed([item, item])]
            for anchors, targets in dict.fromkeys(zip(counts[::2], counts[1::2])):
                compared = f"from {anchors} of its vectors, {targets} of its others"
                yield "predict", f"{compared}, against the batch's"


def default_image_size(pictures: list[Any], largest: int) -> int:
    """Return the median of the shorter sides of some pictures, rounded up to a multiple of 16."""
    some = pictures[:: len(pictures) // 16 + 1]
    median = int(np.median([min(picture.read(largest).shape[:2]) for picture in some]))
    return min(16 * math.ceil(median / 16), largest)


def head_widths(width: int, layers: int, dimensions: int) -> list[int]:
    """Return the width of a projection head's input, and of each of its layers' outputs."""
    if not 0 <= layers <= 8:
        raise TinyctError(f"head is from 0 to 8 layers, not {layers}")
    return [width] * layers + [check_dimensions(dimensions)]


def check_dimensions(dimensions: int) -> int:
    if not 1 <= dimensions <= 1 << 16:
        raise TinyctError(f"dimensions is from 1 to 65,536, not {dimensions}")
    return dimensions


def projection_head(
    encoder: ImageEncoder, width: int, layers: int, dimensions: int, init: Init
) -> ProjectionHead:
    """Return SimCLR's projection head for features of a `width`, with the encoder's kind of norm."""
    return ProjectionHead(head_widths(width, layers, dimensions), init, encoder.config.norm, norm_last=True)


def duplicate_images(batch: list[ImageItem]) -> np.ndarray:
    """Return a group for each image. Equal images share one, since they are false negatives."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(item.pixels.tobytes(), n) for n, item in enumerate(batch)])
