"""Find images in a folder, a NumPy file or a list, decode them on demand, and hold them as a data set."""

import contextlib
import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.data.examples import Example
from tinyct.errors import TinyctError, require, warn
from tinyct.io.tables.source import is_folder, parquet_shards

# Pillow hands some other formats to programs outside it.
FORMATS = {"JPEG": "jpg jpeg jfif", "PNG": "png", "WEBP": "webp", "GIF": "gif", "BMP": "bmp"}
FORMATS |= {"TIFF": "tif tiff", "PPM": "ppm pgm pbm"}
SUFFIXES = {f".{suffix}" for suffixes in FORMATS.values() for suffix in suffixes.split()}
ARRAY_SUFFIXES = ".npz", ".npy"
MAX_PIXELS = 150_000_000
LOAD_ERRORS = OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError


class ImageFile(str):
    """An image that is read on demand. It is a str, its name, so it can stand in a result like a text."""

    source: Any  # a path, a Pillow image or an array
    label: str

    @classmethod
    def of(cls, name: object, source: Any, label: str = "") -> "ImageFile":
        picture = cls(name)
        picture.source, picture.label = source, label
        return picture

    def read(self, side: int = 0) -> np.ndarray:
        """Return uint8 (H, W, 3), upright, on white. A file may be downscaled, to no less than `side`."""
        if isinstance(self.source, np.ndarray):
            return _as_rgb(self.source)
        pillow = require("PIL.Image", "Pillow", "reading a picture file")
        try:
            if not isinstance(self.source, Path):
                return _decode(self.source, side)
            if not self.source.is_file():
                raise ValueError("no such file")
            formats = [name for name in FORMATS if name in pillow.registered_extensions().values()]
            with pillow.open(self.source, formats=formats) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
                image.draft(None, (4 * side, 4 * side) if side else None)
                return _decode(image, side)
        except Exception as error:  # a decoder can fail in any way
            unknown = isinstance(error, pillow.UnidentifiedImageError)
            cause = f"it is none of {', '.join(FORMATS)}" if unknown else error
            raise TinyctError(f"cannot read the picture {self}: {cause}") from error


class ImageFiles(list[ImageFile]):
    single = False  # whether the caller gave one picture, not a collection


def holds_images(path: Any) -> bool:
    """Return whether the path is a folder of images, or has the suffix of an image or an array."""
    if is_folder(path):
        return not parquet_shards(path)
    return Path(path).suffix.lower() in {*SUFFIXES, *ARRAY_SUFFIXES}


def image_files(data: Any) -> ImageFiles:
    """Return the images of a path, an array, one image, or a list of images, paths or (image, label)."""
    if isinstance(data, ImageFiles):
        return data if not data.single else ImageFiles(data)
    if isinstance(data, str | os.PathLike) and not isinstance(data, ImageFile):
        path = Path(os.path.expanduser(data))
        if not path.exists():
            raise TinyctError(f"{data}: no such file or folder, and this model reads images")
        if path.is_dir():
            return ImageFiles(_from_folder(path))
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return ImageFiles(_from_numpy_file(path))
    elif isinstance(data, np.ndarray) and not (data.ndim == 2 or (data.ndim == 3 and data.shape[2] <= 4)):
        if data.ndim > 1 or data.dtype.kind not in "OU":  # pixels, and not an array of paths or objects
            batch = _as_uint8_batch(data, "the images")
            return ImageFiles(ImageFile.of(f"image {n}", pixels) for n, pixels in enumerate(batch))
        data = data.tolist()
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | np.ndarray | Mapping):
        return ImageFiles(_from_item(item, n) for n, item in enumerate(data))
    found = ImageFiles([_from_item(data, 0)])
    found.single = True
    return found


def _from_item(item: Any, n: int) -> ImageFile:
    item, label = item if isinstance(item, tuple) and len(item) == 2 else (item, "")
    if isinstance(item, ImageFile):
        return ImageFile.of(item, item.source, str(label) or item.label)
    if isinstance(item, str | os.PathLike):
        return ImageFile.of(os.fspath(item), Path(os.path.expanduser(item)), str(label))
    if isinstance(item, np.ndarray):
        return ImageFile.of(f"image {n}", _as_uint8_batch(item[None], f"image {n}")[0], str(label))
    if not hasattr(item, "getexif"):
        raise TinyctError(
            f"image {n} should be an array, a path or a Pillow image, not {type(item).__name__}"
        )
    return ImageFile.of(f"image {n}", item, str(label))


def _from_folder(root: Path) -> list[ImageFile]:
    """Return the images in the order of their paths, each labelled by the subfolder that it is under."""
    files = [*_walk(root, ())]
    others = [path for path in files if path.suffix.lower() not in SUFFIXES]
    if len(others) == len(files):
        raise TinyctError(f"{root} holds no pictures ({', '.join(sorted(SUFFIXES))})")
    if others:
        warn(f"{root}: skipped {len(others):,} files that are not named as pictures, such as {others[0]}")
    paths = (path for path in files if path.suffix.lower() in SUFFIXES)
    return [ImageFile.of(p, p, "" if p.parent == root else p.relative_to(root).parts[0]) for p in paths]


def files_in_image_folder(path: str | os.PathLike[str]) -> list[Path]:
    """Return the files that would be read from a folder of images, or none for any other path."""
    root = Path(os.path.expanduser(path))
    if not root.is_dir() or any(root.glob("corpus.jsonl*")) or parquet_shards(root):
        return []
    return [file for file in _walk(root, ()) if file.suffix.lower() in SUFFIXES]


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    try:
        paths = [] if folder.resolve() in ancestors else sorted(folder.iterdir())  # a link may lead back up
    except OSError as error:
        raise TinyctError(f"cannot read {folder}: {error.strerror}") from error
    for path in paths:
        if not path.name.startswith(".") and path.name not in ("__MACOSX", "Thumbs.db", "desktop.ini"):
            yield from _walk(path, (*ancestors, folder.resolve())) if path.is_dir() else [path]


def _from_numpy_file(path: Path) -> list[ImageFile]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {"images": loaded}
        else:
            with loaded:
                arrays = {name.lower(): np.asarray(loaded[name]) for name in loaded}
    except LOAD_ERRORS as error:
        cause = "it is not plain arrays, and a pickle is never opened" if "pickle" in str(error) else error
        raise TinyctError(f"cannot read {path}: {cause}") from error
    stacks = ["images"] if "images" in arrays else [name for name, x in arrays.items() if x.ndim > 2]
    if len(stacks) != 1:
        raise TinyctError(f"{path} should have an array named images, and has {', '.join(arrays) or 'none'}")
    images = _as_uint8_batch(arrays[stacks[0]], str(path))
    labels = next((arrays[name] for name in ("labels", "label", "y") if name in arrays), None)
    names = [""] * len(images) if labels is None else _label_names(labels, arrays.get("classes"), path)
    if len(names) != len(images) or not names:
        problem = f"{len(images):,} images and {len(names):,} labels" if len(images) else "no images"
        raise TinyctError(f"{path} has {problem}")
    return [ImageFile.of(f"{path.name}[{n}]", *each) for n, each in enumerate(zip(images, names))]


def _label_names(labels: np.ndarray, classes: np.ndarray | None, path: Path) -> list[str]:
    if labels.ndim == 0 or labels.size != len(labels):
        raise TinyctError(f"{path}: labels should have one value for each image, not shape {labels.shape}")
    labels = labels.ravel()
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels == labels.round()).all():
        labels = labels.astype(np.int64)
    if classes is not None and labels.dtype.kind in "iu":
        if (wrong := labels[labels >= classes.size]).size:
            raise TinyctError(f"{path}: the label {wrong[0]} is not among its {classes.size} classes")
        labels = np.where(labels < 0, "", _as_strings(classes.ravel())[np.maximum(labels, 0)])
    return _as_strings(labels).tolist()


def _as_strings(x: np.ndarray) -> np.ndarray:
    return np.char.decode(x, "utf-8", "replace") if x.dtype.kind == "S" else x.astype(str)


def _as_uint8_batch(x: np.ndarray, name: str) -> np.ndarray:
    """Return the images as uint8 (N, H, W, C), with 1 to 4 channels."""
    given = x.shape
    if x.ndim == 3:
        x = x[..., None]
    if x.ndim == 4 and x.shape[3] > 4 and x.shape[1] <= 4:
        x = x.transpose(0, 2, 3, 1)
    if x.ndim != 4 or x.shape[3] > 4 or not all(x.shape[1:]) or x.dtype.kind not in "buif":
        expected = "numbers of shape (images, height, width), or with up to 4 channels"
        raise TinyctError(f"{name}: expected {expected}, not {x.dtype} of shape {given}")
    if x.dtype == np.uint8 or not len(x):
        return x
    low, high = float(x.min()), float(x.max())
    if not (low >= 0 and (high <= 255 or x.dtype == np.uint16)):
        raise TinyctError(f"{name}: pixels go from 0 to 1 or to 255, and these from {low:g} to {high:g}")
    return np.rint(x.astype(np.float32) * np.float32(255 / _white_level(x))).astype(np.uint8)


def _white_level(pixels: np.ndarray) -> int:
    """Return the value that stands for white: 1 for floats up to 1, 65535 for 16 bits, and otherwise 255."""
    brightest = float(pixels.max())
    if brightest > 255:
        return 65535
    if pixels.dtype.kind in "fb" and brightest < 1.001:
        return 1
    return 255


def _decode(image: Any, side: int) -> np.ndarray:
    image.load()
    with contextlib.suppress(Exception):  # with a malformed EXIF block, the picture is left unrotated
        image = require("PIL.ImageOps", "Pillow", "reading a picture file").exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits, not scale them
        values = np.asarray(image)
        is_16_bit = image.mode.startswith("I;16") or (image.mode == "I" and values.max() > 255)
        if is_16_bit:
            values = values.clip(0, 65535) / 65535
        return _as_rgb(_as_uint8_batch(values[None], "its values")[0])
    has_alpha = image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info
    image = image.convert("RGBA" if has_alpha else "RGB")
    factor = min(image.size) // (4 * side) if side else 0
    return _as_rgb(np.asarray(image.reduce(factor) if factor > 1 else image))


def _as_rgb(x: np.ndarray) -> np.ndarray:
    if x.shape[2] in (2, 4):
        alpha = x[..., -1:] / np.float32(255)
        x = np.rint(x[..., :-1] * alpha + 255 * (1 - alpha)).astype(np.uint8)
    return x if x.shape[2] == 3 else x.repeat(3, axis=2)


@dataclass
class ImageDataset:
    pictures: ImageFiles
    digest: str = ""  # of the pixels, known once they are read

    min_examples = 2

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def fingerprint(self) -> str:
        return f"{len(self)} images{self.digest}"

    def without(self, held_out: Iterable[str]) -> "ImageDataset":
        """Return the images whose `pixel_digest` is not among those that are held out."""
        digests = set(held_out)
        return ImageDataset(ImageFiles(x for x in self.pictures if pixel_digest(x) not in digests))

    def inputs(self) -> Iterator[Any]:
        return iter(self.pictures)

    def examples(self, scale: Callable[[ImageFiles], np.ndarray]) -> list[Example]:
        """Return an Example for each image, with its pixels as `texts`, and record the data's digest."""
        pixels = scale(self.pictures)
        labels = [picture.label for picture in self.pictures]
        digest = hashlib.sha256(pixels.data)
        digest.update(json.dumps(labels).encode())
        self.digest = f" ({digest.hexdigest()[:12]})"
        return list(map(Example, pixels, labels))


def pixel_digest(picture: ImageFile) -> str:
    """Return a digest that is equal for copies of an image, whatever their names."""
    return hashlib.sha256(np.ascontiguousarray(picture.read(64)).data).hexdigest()


def load_images(data: Any, labelled: bool = False, **read_options: Any) -> ImageFiles:
    flags = [flag for flag, value in read_options.items() if flag != "inherited" and value not in (None, ())]
    if flags:
        raise TinyctError(f"{flags[0]} says how to read a file of text, and the data is images")
    pictures = image_files(data)
    if labelled and (unlabelled := [picture for picture in pictures if not picture.label]):
        how = "give each class a subfolder, or the .npz an array named labels"
        raise TinyctError(
            f"{len(unlabelled):,} of {len(pictures):,} images have no label, such as {unlabelled[0]}: {how}"
        )
    return pictures
