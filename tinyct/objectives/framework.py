"""Contrastive learning on images is five interchangeable parts (Falcon and Cho 2020, arXiv:2009.00104).

    augmentation -> encoder -> extraction -> similarity -> loss

Views of an image are made at random, and encoded. The extraction says which of their features to compare,
the similarity scores each pair, and the loss asks that an image's own score best. A method is a choice of
each, and `--set` changes any one of them.
"""

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tinyct import backend, losses
from tinyct.autograd import Tensor
from tinyct.autograd.layers import embedding
from tinyct.autograd.noise import fold
from tinyct.backend import Array
from tinyct.errors import TinyctError
from tinyct.losses.bounded import bounded_nce
from tinyct.models.families import IMAGES
from tinyct.models.image_encoder import ImageEncoder
from tinyct.models.networks import SHAPES, ImageConfig
from tinyct.nn.convolution import ProjectionHead
from tinyct.nn.layers import Init, normal
from tinyct.objectives.base import Context, Defaults
from tinyct.objectives.extraction import EXTRACTIONS
from tinyct.objectives.two_views import TwoViews
from tinyct.vision.augment import AUGMENTATIONS, DRAWS

SHAPING = [field.name for field in dataclasses.fields(ImageConfig)[1:]]


class ImageItem(NamedTuple):
    """An image, prepared. Its views are made from its key when they are needed, on the model's device."""

    pixels: np.ndarray
    key: int
    label: str


@dataclass(eq=False)
class Framework(TwoViews):
    augment: tuple[Any, ...] = ("crop", "flip", "jitter", "grey", "blur")  # names, or functions like theirs
    area: float | None = None  # the least that a crop keeps
    strength: float | None = None  # of the jitter

    encoder_: str | None = None  # this and the next seven describe a new model: see ImageConfig
    side: int | None = None
    depth: int | None = None
    width: int | None = None
    norm: str | None = None
    selective: bool | None = None
    dilation: int | None = None
    patch: int | None = None

    extraction: str = "last"
    head: int = 2  # layers between the features and what is compared
    dimensions: int = 128  # of what is compared

    encoder: ImageEncoder = dataclasses.field(init=False, repr=False)  # type: ignore[assignment]
    layouts, kinds = ("image",), (IMAGES,)
    defaults = Defaults(batch_size=128, epochs=35, lr=3e-3, weight_decay=0.3, chunk_size=1 << 30)
    network: ClassVar[str] = "resnet"
    patches: ClassVar[int] = 0  # how many of a new model's patches, side by side, would span an image
    usual_settings: ClassVar[dict[str, Any]] = {"temperature": 0.2}  # for a loss that has them
    fixed: ClassVar[tuple[str, ...]] = ()  # parts that are the method itself

    @property
    def image_size(self) -> int | None:
        return self.side

    def accepts(self) -> tuple[str, ...]:
        return ("labelled image",) if self.contrast()[1] == "labels" else self.layouts

    def default_lr(self, scratch: bool) -> float:
        return self.get_defaults().lr * (0.3 if self.encoder.config.network == "transformer" else 1)

    def new_model(
        self, texts: Iterable[Any], size: str, vocab_size: int, length: int, seed: int
    ) -> ImageEncoder:
        pictures, (longest, shapes), network = [*texts], SHAPES[size], self.encoder_ or self.network
        sides = [min(picture.read(longest).shape[:2]) for picture in pictures[:: len(pictures) // 16 + 1]]
        side = (
            min(-(-int(np.median(sides)) // 16) * 16, longest) if self.image_size is None else self.image_size
        )
        across = 4 if self.extraction == "context" else self.patches
        patch = max(side // across, 16 if network == "multiscale" else 2) if across else 0
        usual: dict[str, Any] = dict(
            zip(("depth", "width"), shapes.get(network, (1, 1))), image_size=side, patch=patch
        )
        return ImageEncoder(ImageConfig(network, **usual | self.shaping()), normal(seed))

    def shaping(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SHAPING if getattr(self, name) is not None}

    def setup(self, context: Context) -> None:
        assert isinstance(context.encoder, ImageEncoder)
        self.encoder, self.tokenize, c = context.encoder, context.tokenize, context.encoder.config
        for name, value in {**self.shaping(), "network": self.encoder_ or c.network}.items():
            if value != getattr(c, name):
                raise TinyctError(f"the model's {name} is {getattr(c, name)}, and cannot become {value}")
        for name in self.fixed:
            if getattr(self, name) != getattr(type(self), name):
                raise TinyctError(f"{type(self).__name__} has a {name.rstrip('_')} of its own: take simclr")
        if self.extraction not in EXTRACTIONS:
            raise TinyctError(f"extraction is one of {', '.join(EXTRACTIONS)}, not {self.extraction!r}")
        if not (0 <= self.head <= 8 and 1 <= self.dimensions <= 1 << 16):
            raise TinyctError("head is from 0 to 8 layers, and dimensions from 1 to 65,536")
        self.contrast()
        self.stages, self.batch_stats = self.augmentations(), dict[Any, list[Array]]()
        self.build(context.init, context.examples)

    def build(self, init: Init, examples: Sequence[Any]) -> None:
        """The layers that only training has."""
        self.extract = EXTRACTIONS[self.extraction](self.encoder, lambda w: self.projection(w, init), init)

    def projection(self, width: int, init: Init) -> ProjectionHead:
        widths = [width] * self.head + [self.dimensions]
        return ProjectionHead(widths, init, self.encoder.config.norm, norm_last=True)

    def augmentations(self) -> list[Any]:
        """Small images get gentler crops and colours, and no blur unless the list is the user's own."""
        small = self.encoder.config.image_size <= 64
        area = (0.2 if small else 0.08) if self.area is None else self.area
        strength = (0.5 if small else 1.0) if self.strength is None else self.strength
        if not 0 < area <= 1 or strength < 0:
            raise TinyctError("area is a share of the image, above 0, and strength is at least 0")
        known = AUGMENTATIONS | {"gray": AUGMENTATIONS["grey"]}
        known["crop"] = functools.partial(known["crop"], area=area)
        known["jitter"] = functools.partial(known["jitter"], strength=strength)
        names = [x for x in self.augment if x != "none"]
        if unknown := [x for x in names if not callable(x) and x not in known]:
            raise TinyctError(f"there is no augmentation {unknown[0]!r}: take {', '.join(AUGMENTATIONS)}")
        names = names[:-1] if small and self.augment is Framework.augment else names
        return [x if callable(x) else known[x] for x in names]

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[ImageItem]:
        return [ImageItem(pixels, key, label) for (pixels, label), key in zip(examples, keys.tolist())]

    def views(self, batch: list[ImageItem], count: int) -> Array:
        """Planes (count * N, 3, S, S): all first views, then all second views."""
        keys = fold([item.key for item in batch], np.arange(count)[:, None]).ravel()
        pixels, device = np.stack([item.pixels for item in batch] * count), self.encoder.device
        size = max((1 << 17) // self.encoder.config.image_size**2, 1) if device == "cpu" else len(keys)

        def part(start: int) -> Array:
            x = self.encoder.images(pixels[start : start + size])
            for n, augment in enumerate(self.stages):
                x = augment(x, fold(fold(keys[start : start + size, None], n), np.arange(DRAWS)) / 2**32)
            return x

        parts = backend.share_out(part, range(0, len(keys), size), device)
        return backend.array_module(parts[0]).concatenate(parts)

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        """Anchors and their targets, in turns."""
        features = self.encoder.features(self.views(batch, self.extract.views), self.batch_stats)
        keys = fold([item.key for item in batch], np.array([[2], [3]]))  # 0 and 1 made the views
        return tuple(x for pair in self.extract(features, self.batch_stats, keys) for x in pair)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Any]) -> Tensor:
        (loss, sorted_by), pairs = self.contrast(), [*zip(embeddings[::2], embeddings[1::2])]
        kinds = np.array([item.label for item in batch]) if sorted_by == "labels" else copies(batch)
        terms = []
        for anchors, targets in pairs:  # (N, 1, D) or (N, L, D); (N, L, D)
            N, L, D = targets.shape
            if anchors.shape[1] > 1:  # each has one target, and the image's other places are negatives too
                own = (
                    np.repeat(kinds, L)
                    if sorted_by == "labels"
                    else np.add.outer(kinds * L, range(L)).ravel()
                )
                terms.append(loss(anchors.reshape(-1, D), targets.reshape(-1, 1, D), own))
            else:
                terms.append(loss(anchors.reshape(N, D), targets, kinds))
        return sum(terms[1:], terms[0]) * (self.extract.tasks / len(terms))

    def contrast(self) -> tuple[Any, str]:
        """The similarity and the loss, as a function of anchors (N, D), targets (N, L, D) and their kinds.

        Also whether the kinds are "labels", or only "groups" of copies.
        """
        name = self.similarity or self.usual_settings.get("similarity", "cosine")
        if name not in ("cosine", "dot", "bounded") or self.positives is not None:
            raise TinyctError("for images, similarity is cosine, dot or bounded, and there is one positive")
        own: dict[str, Any] = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(TwoViews)
        }
        loss, given = dataclasses.replace(TwoViews(**own), similarity=None).chosen()
        if name == "bounded" and loss is losses.info_nce and not given:
            return bounded_nce, "groups"
        takes = inspect.signature(loss).parameters
        if self.similarity == "bounded" or (self.similarity == "dot" and "similarity" not in takes):
            raise TinyctError("bounded goes with info_nce and has no temperature; dot, with it or nt_xent")
        offered = {"similarity": "dot", "temperature": self.dimensions**0.5} if name == "dot" else {}
        offered = {"temperature": 0.2} | self.usual_settings | {"similarity": "cosine"} | offered
        given = {key: value for key, value in offered.items() if key in takes} | given

        def contrast(anchors: Tensor, targets: Tensor, kinds: np.ndarray) -> Tensor:
            rows = np.repeat(np.arange(len(anchors)), targets.shape[1])
            sorting = {"groups": kinds[rows], "labels": kinds[rows].tolist()}
            sorting = {key: value for key, value in sorting.items() if key in takes}
            return loss(embedding(anchors, ids=rows), targets.reshape(len(rows), -1), **sorting, **given)

        return contrast, "labels" if "labels" in takes else "groups"

    def after_step(self, step: int) -> None:
        """The running statistics are the mean of the batches' at first, and then forget a tenth each step."""
        for norm, statistics in self.batch_stats.items():
            norm.update_ema(statistics, max(0.1, 1 / step))


def copies(batch: list[ImageItem]) -> np.ndarray:
    """A number for each image, equal for equal images, which are not each other's negatives."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(item.pixels.tobytes(), n) for n, item in enumerate(batch)])
