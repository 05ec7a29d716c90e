"""Pictures, from a folder, a file of arrays or a list."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.data.examples import Example
from tinyct.errors import TinyctError
from tinyct.io.pictures import Picture, Pictures, pictures_of


@dataclass
class ImageDataset:
    pictures: Pictures
    digest: str = ""  # of the pixels, known once they are read

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def fingerprint(self) -> str:
        return f"{len(self)} images{self.digest}"

    def without(self, held_out: Iterable[str]) -> "ImageDataset":
        """Give the pictures whose `pixel_digest` is not among those that are held out."""
        digests = set(held_out)
        return ImageDataset(Pictures(x for x in self.pictures if pixel_digest(x) not in digests))

    def inputs(self) -> Iterator[Any]:
        return iter(self.pictures)

    def examples(self, scale: Callable[[Pictures], np.ndarray]) -> list[Example]:
        """Each has its pixels in the place of texts."""
        pixels = scale(self.pictures)
        labels = [picture.label for picture in self.pictures]
        digest = hashlib.sha256(pixels.data)
        digest.update(json.dumps(labels).encode())
        self.digest = f" ({digest.hexdigest()[:12]})"
        return list(map(Example, pixels, labels))


def pixel_digest(picture: Picture) -> str:
    """Copies of a picture have one digest, whatever their names."""
    return hashlib.sha256(np.ascontiguousarray(picture.read(64)).data).hexdigest()


def load_pictures(data: Any, labelled: bool = False, **reading: Any) -> Pictures:
    if flags := [flag for flag in reading if flag != "inherited" and reading[flag] not in (None, ())]:
        raise TinyctError(f"{flags[0]} says how to read a file of text, and the data is images")
    pictures = pictures_of(data)
    if labelled and (bare := [picture for picture in pictures if not picture.label]):
        how = "give each class a subfolder, or the .npz an array named labels"
        raise TinyctError(
            f"{len(bare):,} of {len(pictures):,} images have no label, such as {bare[0]}: {how}"
        )
    return pictures
