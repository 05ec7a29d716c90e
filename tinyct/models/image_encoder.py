"""The image encoder: pixels -> a network's feature maps -> their mean, h."""

import dataclasses
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.layers import normalize
from tinyct.backend import Array
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_json
from tinyct.io.pictures import pictures_of
from tinyct.models.checkpoint import read_config_file, read_model_weights
from tinyct.models.config_file import FORMAT
from tinyct.models.encoder import Encoder
from tinyct.models.families import IMAGES, IMAGES_TYPE
from tinyct.models.networks import NETWORKS, ImageConfig
from tinyct.models.weights import adopt, write_weights
from tinyct.nn.convolution import BatchStats, Normed, scaled
from tinyct.nn.layers import Init, Linear, blank
from tinyct.nn.module import walk
from tinyct.vision.geometry import as_images, patches, squares

WINDOW_PIXELS = 1 << 22  # read at a time
BATCH_PIXELS = {"cpu": 1 << 16, "cuda": 1 << 21}


class Features(NamedTuple):
    fine: Tensor  # (N, H, W, C)
    coarse: Tensor  # likewise. If the network reads patches, both are the grid of their vectors.
    h: Tensor  # (N, D)


class ImageEncoder(Encoder, reads="images"):
    def __init__(
        self, config: ImageConfig, init: Init, threads: int | None = None, precision: str = "float32"
    ):
        self.config = config
        self.threads = threads
        self.precision = check_precision(precision)
        self.network = NETWORKS[config.network](config, init)
        self.heads = {}  # SimCLR v2's "first" layer, and a "classifier"
        self.labels: list[str] = []

    def features(self, images: Array, batch_stats: BatchStats = None) -> Features:
        """Of images (N, 3, S, S), from 0 to 1. With `batch_stats`, batch norm uses this batch's own."""
        x = (images.transpose(0, 2, 3, 1) - 0.5) * 4  # photographs then have a spread of about 1
        x = backend.array_module(x).ascontiguousarray(x, dtype=self.any_weight.dtype)
        if not self.config.patch:
            maps = self.network(Tensor(x), batch_stats)
            return Features(maps[0], maps[1], maps[-1].mean((1, 2)))
        x = patches(x, self.config.patch)  # (N, rows, columns, P, P, 3)
        maps = self.network(Tensor(x.reshape(-1, *x.shape[3:])), batch_stats)
        grid = maps[-1].mean((1, 2)).reshape(*x.shape[:3], -1)  # (N, rows, columns, C)
        return Features(grid, grid, grid.mean((1, 2)))

    @classmethod
    def read(cls, folder: Folder, **computing: Any) -> "ImageEncoder":
        file = read_config_file(folder)
        types = typing.get_type_hints(ImageConfig)
        stated = {name: file.get(name, kind) for name, kind in types.items()}
        file.only([*stated, "model_type", "tinyct_format", "first_layer", "labels"])
        try:
            config = ImageConfig(**stated)
        except TinyctError as error:
            raise file.error(str(error)) from None
        encoder = cls(config, blank, **computing)
        if file.get("first_layer", bool, False):
            encoder.first_layer(blank)
        if labels := file.get("labels", list, []):
            encoder.classifier([str(label) for label in labels], blank)
        return adopt(encoder, read_model_weights(folder, file), folder.name)

    def write(self, directory: Path, dtype: str = "float32") -> None:
        config = {"model_type": IMAGES_TYPE, "tinyct_format": FORMAT, **dataclasses.asdict(self.config)}
        config["first_layer"] = "first" in self.heads
        config["labels"] = self.labels if "classifier" in self.heads else []
        write_json(directory / "config.json", config)
        write_weights(self.state_dict(), directory, dtype)

    def first_layer(self, init: Init) -> Normed:
        """The model's own, or else a new one."""
        width = self.widths[-1]
        new = Normed(Linear(width, width, False, scaled(init, width)), self.config.norm)
        return self.heads.setdefault("first", new)

    def classifier(self, labels: list[str], init: Init) -> Linear:
        """The model's own if it knows these labels, or else a new one."""
        if "classifier" not in self.heads or not set(labels) <= set(self.labels):
            self.heads["classifier"] = Linear(self.widths[-1], len(labels), init=init)
            self.labels = labels
        return self.heads["classifier"]

    def logits(self, images: Array, batch_stats: BatchStats = None) -> Tensor:
        h = self.features(images, batch_stats).h
        if "first" in self.heads:
            h = self.heads["first"](h, batch_stats)
        return self.heads["classifier"](h)

    def forward(self, images: Any) -> Tensor:
        """h (N, D) with a gradient, for a loop of your own. Batch norm uses its running averages."""
        with backend.threads(self.threads):
            return self.features(self.images(squares(pictures_of(images), self.config.image_size))).h

    def images(self, pixels: np.ndarray) -> Array:
        return as_images(backend.to_device(pixels, self.device))

    def encode(self, texts: Any, **options: Any) -> np.ndarray:
        """float32 vectors: (N, D) for N images, (D,) for one. See `pictures_of` for what an image may be."""
        pictures = pictures_of(texts)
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
        for vectors in self.each(lambda x: self.features(x).h, pictures_of(texts), batch_size):
            yield normalize(Tensor(vectors)).data if unit else vectors

    def each(self, run: Any, pictures: Sequence[Any], batch_size: int | None = None) -> Iterator[np.ndarray]:
        """`run` gives a row for each image of a batch. Pictures are read a window at a time."""
        area = self.config.image_size**2
        if batch_size is None:
            batch_size = max(BATCH_PIXELS[self.device] // area, 1)
        size = check_count("batch_size", batch_size, 1)
        window = max(WINDOW_PIXELS // area // size, 2) * size
        for start in range(0, len(pictures), window):
            with backend.threads(self.threads), backend.reusing([]), no_grad():
                pixels = squares(pictures[start : start + window], self.config.image_size)
                batches = [pixels[n : n + size] for n in range(0, len(pixels), size)]
                rows = backend.share_out(lambda x: run(self.images(x)).data, batches, self.device)
            yield np.concatenate([*map(backend.to_host, rows)]).astype(np.float32, copy=False)

    @property
    def widths(self) -> list[int]:
        """Of the three Features."""
        widths = self.network.widths
        return [widths[-1]] * 3 if self.config.patch else [*widths[:2], widths[-1]]

    def get_sentence_embedding_dimension(self) -> int:
        return self.widths[-1]

    @property
    def kind(self) -> str:
        return IMAGES

    @property
    def any_weight(self) -> Array:
        return next(walk(self.network))[1].data


def check_precision(precision: str) -> str:
    if precision != "float32":
        raise TinyctError(f"image models compute in float32, not {precision}")
    return precision
