"""Pictures, from a folder, a file of arrays or a list."""

import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyct.data.rows import Example, given_flags
from tinyct.errors import TinyctError
from tinyct.io.pictures import Pictures, pictures_of


class ImageDataset:
    def __init__(self, data: Any, labelled: bool, reading: dict[str, Any]) -> None:
        self.pictures = load_pictures(data, labelled, **reading)
        if len(self.pictures) < 2:
            raise TinyctError("training needs at least two images")
        self.fingerprint = ""  # known once they are read

    def inputs(self) -> Iterator[Any]:
        return iter(self.pictures)

    def examples(self, scale: Callable[[Pictures], np.ndarray]) -> list[Example]:
        """Each has its pixels in the place of texts."""
        pixels = scale(self.pictures)
        labels = [picture.label for picture in self.pictures]
        digest = hashlib.sha256(pixels.data)
        digest.update(json.dumps(labels).encode())
        self.fingerprint = f"{len(pixels)} images ({digest.hexdigest()[:12]})"
        return list(map(Example, pixels, labels))


def load_pictures(data: Any, labelled: bool = False, **reading: Any) -> Pictures:
    if flags := given_flags(reading):
        raise TinyctError(f"{flags[0]} says how to read a file of text, and the data is images")
    pictures = pictures_of(data)
    if labelled and (bare := [picture for picture in pictures if not picture.label]):
        how = "give each class a subfolder, or the .npz an array named labels"
        raise TinyctError(
            f"{len(bare):,} of {len(pictures):,} images have no label, such as {bare[0]}: {how}"
        )
    return pictures
