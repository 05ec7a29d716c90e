"""The image encoder: pixels -> a network's feature maps -> h, their mean or the class token."""

import dataclasses
import math
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.autograd.layers import normalize
from tinyct.backend import Array
from tinyct.data.images import ImageFile, image_files
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_json
from tinyct.models.checkpoints.config import FORMAT
from tinyct.models.checkpoints.families import IMAGES, IMAGES_TYPE
from tinyct.models.checkpoints.transformers_folder import read_config_file, read_model_weights
from tinyct.models.checkpoints.weights import assign_weights, finite_output, write_weights
from tinyct.models.encoder import Encoder
from tinyct.models.images import checkpoint
from tinyct.models.images.checkpoint import ImageSourceCheckpoint
from tinyct.models.images.networks import NETWORKS, ImageConfig
from tinyct.nn.convolution import BatchStats, Normed, fan_in_init
from tinyct.nn.layers import Init, Linear, meta_init
from tinyct.nn.module import Module
from tinyct.vision.geometry import as_images, patches, squares

WINDOW_PIXELS = 1 << 22  # read at a time
BATCH_PIXELS = {"cpu": 1 << 16, "cuda": 1 << 21}
PRETRAINED_BATCH = 4  # at least; with fewer images, reading the weights takes a larger share of the time
MEAN, STD = 0.5, 0.25  # of a new model's pixels; photographs then have a spread of about 1


class Features(NamedTuple):
    fine: Tensor  # (N, H, W, C)
    coarse: Tensor  # (N, H, W, C). If the network reads patches, both are the grid of their vectors.
    h: Tensor  # (N, D)


class ImageEncoder(Encoder):
    def __init__(
        self,
        config: ImageConfig,
        init: Init,
        threads: int | None = None,
        precision: str = "float32",
        origin: ImageSourceCheckpoint | None = None,
    ):
        self.config = config
        self.origin = origin  # of a ViT, a DINOv2 or a ResNet from transformers
        self.threads = threads
        self.precision = precision if config.network == "transformer" else check_precision(precision)
        layout = {} if origin is None else {"layout": origin.layout}
        self.network = NETWORKS[config.network](config, init, **layout)
        self.heads = {}  # SimCLR v2's "first" layer, and a "classifier"
        self.labels: list[str] = []

    def features(self, images: Array, batch_stats: BatchStats = None) -> Features:
        """Return the features of images (N, 3, S, S) in 0..1. With `batch_stats`, batch norm trains."""
        x = self.normalized(images)
        if self.config.patch:
            return self.patch_features(patches(x, self.config.patch), batch_stats)
        maps = self.network(Tensor(x), batch_stats)
        return Features(maps[0], maps[1], maps[-1].mean((1, 2)))

    def patch_features(self, x: Array, batch_stats: BatchStats) -> Features:
        """Return the features of normalised patches (N, rows, columns, P, P, 3), each read alone."""
        maps = self.network(Tensor(x.reshape(-1, *x.shape[3:])), batch_stats)
        grid = maps[-1].mean((1, 2)).reshape(*x.shape[:3], -1)  # (N, rows, columns, C)
        return Features(grid, grid, grid.mean((1, 2)))

    def vectors(self, images: Array) -> Tensor:
        """Return only the vectors h, which with a class token takes less work."""
        if self.origin is not None and self.config.network == "transformer":
            return self.network.class_vectors(Tensor(self.normalized(images)))
        return self.features(images).h

    def normalized(self, images: Array) -> Array:
        """Normalise images (N, 3, S, S) and put the channels last, (N, S, S, 3), as the network needs."""
        xp = backend.array_module(images)
        statistics = (MEAN, STD) if self.origin is None else self.origin.preprocessing.statistics
        mean, std = (xp.asarray(values, images.dtype).reshape(-1, 1, 1) for values in statistics)
        return xp.ascontiguousarray(((images - mean) / std).transpose(0, 2, 3, 1), self.any_weight.dtype)

    @classmethod
    def read(cls, folder: Folder, **computing: Any) -> "ImageEncoder":
        file = read_config_file(folder)
        if file.values["model_type"] != IMAGES_TYPE:
            config, origin = checkpoint.read_settings(folder, file)
            encoder = cls(config, meta_init, origin=origin, **computing)
            checkpoint.load_weights(encoder, folder, file)
            return encoder
        types = typing.get_type_hints(ImageConfig)
        settings = {name: file.get(name, kind) for name, kind in types.items()}
        file.only([*settings, "model_type", "tinyct_format", "first_layer", "labels"])
        try:
            config = ImageConfig(**settings)
        except TinyctError as error:
            raise file.error(str(error)) from None
        encoder = cls(config, meta_init, **computing)
        if file.get("first_layer", bool, False):
            encoder.first_layer(meta_init)
        if labels := file.get("labels", list, []):
            encoder.classifier([str(label) for label in labels], meta_init)
        return assign_weights(encoder, read_model_weights(folder, file), folder.name)

    def write(self, directory: Path, dtype: str = "float32") -> None:
        if dtype == "int8":
            raise TinyctError("dtype 'int8' is for models of text: for images, take 'float16'")
        labels = self.labels if "classifier" in self.heads else []
        if self.origin is not None:
            checkpoint.write_family(self, self.origin, labels, directory, dtype)
            return
        config = {"model_type": IMAGES_TYPE, "tinyct_format": FORMAT, **dataclasses.asdict(self.config)}
        config["first_layer"] = "first" in self.heads
        config["labels"] = labels
        write_json(directory / "config.json", config)
        write_weights(self.state_dict(), directory, dtype)

    def to(self, device: str) -> "ImageEncoder":
        if device != "cpu":
            check_precision(self.precision)
        return super().to(device)

    def first_layer(self, init: Init) -> Normed:
        """Return the first layer of SimCLR v2's projection head: the model's own, or else a new one."""
        width = self.widths[-1]
        new = Normed(Linear(width, width, False, fan_in_init(init, width)), self.config.norm)
        return self.heads.setdefault("first", new)

    def classifier(self, labels: list[str], init: Init) -> Linear:
        """Return the model's own classifier if it knows these labels, or else a new one."""
        if "classifier" not in self.heads or not set(labels) <= set(self.labels):
            width = self.widths[-1] * (2 if self.classifies_patches else 1)
            self.heads["classifier"] = Linear(width, len(labels), init=init)
            self.labels = labels
        return self.heads["classifier"]

    def logits(self, images: Array, batch_stats: BatchStats = None) -> Tensor:
        _, coarse, h = self.features(images, batch_stats)
        if self.classifies_patches:
            h = concatenate(h, coarse.mean((1, 2)), axis=1)  # (N, 2D)
        if "first" in self.heads:
            h = self.heads["first"](h, batch_stats)
        return self.heads["classifier"](h)

    @property
    def classifies_patches(self) -> bool:
        """Say whether the classifier reads the mean of the patches too, as DINOv2's does."""
        return self.origin is not None and self.origin.family.classifies_patches and "first" not in self.heads

    def forward(self, images: Any) -> Tensor:
        """Return vectors (N, D) with a gradient, for your own loop. Batch norm uses its running averages."""
        with backend.threads(self.threads):
            return self.vectors(self.images(self.pixels(image_files(images))))

    def pixels(self, pictures: Sequence[ImageFile]) -> np.ndarray:
        """Return the pictures as uint8 (N, S, S, 3), scaled and cropped as this model expects."""
        if self.origin is None:
            return squares(pictures, self.config.image_size)
        return self.origin.preprocessing.pixels(pictures)

    def images(self, pixels: np.ndarray) -> Array:
        return as_images(backend.to_device(pixels, self.device))

    def encode(self, texts: Any, **options: Any) -> np.ndarray:
        """Return float32 vectors: (N, D) for N images, (D,) for one. `image_files` says what one may be."""
        pictures = image_files(texts)
        vectors = super().encode(pictures, **options)
        return vectors[0] if pictures.single else vectors

    def stream(
        self,
        texts: Any,
        batch_size: int | None = None,
        unit: bool = False,
        prompt: str | None = None,
        long: str = "head",
    ) -> Iterator[np.ndarray]:
        if prompt or long != "head":
            raise TinyctError("a prompt, and the ways to read a long text, do not apply to images")
        for vectors in self.each(self.vectors, image_files(texts), batch_size):
            yield normalize(Tensor(vectors)).data if unit else vectors

    def each(self, run: Any, pictures: Sequence[Any], batch_size: int | None = None) -> Iterator[np.ndarray]:
        """Yield the rows that `run` gives for batches of images, reading a window of pictures at a time."""
        area = self.config.image_size**2
        if batch_size is None:
            batch_size = max(BATCH_PIXELS[self.device] // area, 1)
            if self.origin is not None:
                batch_size = max(batch_size, PRETRAINED_BATCH)
        size = check_count("batch_size", batch_size, 1)
        window = max(WINDOW_PIXELS // area // size, 2) * size
        for start in range(0, len(pictures), window):
            is_transformer = self.device == "cpu" and self.config.network == "transformer"
            with self.inference(), backend.forward_only(is_transformer), backend.buffer_pool([]):
                pixels = self.pixels(pictures[start : start + window])
                threads = backend.thread_count() if self.device == "cpu" else 1
                count = threads * math.ceil(len(pixels) / size / threads)  # as many batches for each
                batches = np.array_split(pixels, min(count, len(pixels)))
                rows = backend.parallel_map(lambda x: run(self.images(x)).data, batches, self.device)
            yield np.concatenate([finite_output(x) for x in rows]).astype(np.float32, copy=False)

    @property
    def widths(self) -> list[int]:
        """Return the widths of the three Features."""
        widths = self.network.widths
        return [widths[-1]] * 3 if self.config.patch else [*widths[:2], widths[-1]]

    def get_sentence_embedding_dimension(self) -> int:
        return self.widths[-1]

    @property
    def kind(self) -> str:
        return IMAGES

    @property
    def body(self) -> Module:
        return self.network


def check_precision(precision: str) -> str:
    if precision != "float32":
        raise TinyctError(
            f"image models compute in float32, not {precision}, but for a Transformer that encodes on a CPU"
        )
    return precision
