"""Reads a Preprocessing from transformers' preprocessor_config.json."""

import math
import re
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.vision.preprocessing import Preprocessing

FILE = "preprocessor_config.json"
RESAMPLE = {2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
LARGEST = 2048
CONVNEXT_SQUEEZES = 384  # from this size on, ConvNext's processor crops nothing

# What each of transformers' processors does by default.
DEFAULTS = {
    "do_resize": True,
    "size": 224,
    "default_to_square": False,
    "resample": 3,
    "do_center_crop": False,
    "crop_size": None,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
}
PROCESSORS: dict[str, dict[str, Any]] = {
    "ViT": DEFAULTS | {"default_to_square": True, "resample": 2},
    "ConvNext": DEFAULTS | {"size": 384, "crop_pct": 0.875},
    "Bit": DEFAULTS | {
        "do_center_crop": True,
        "crop_size": 224,
        "image_mean": [0.48145466, 0.4578275, 0.40821073],
        "image_std": [0.26862954, 0.26130258, 0.27577711],
    },
}  # fmt: skip
CLASS_KEYS = "image_processor_type", "feature_extractor_type"
# These say how pictures are handed over. In tinyct they are always RGB.
IGNORED = "do_convert_rgb", "data_format", "return_tensors", "processor_class", "_valid_processor_keys"


def read_preprocessing(file: JsonConfig, default_processor: str) -> Preprocessing:
    processor = _processor(file) or default_processor
    file.only([*PROCESSORS[processor], *CLASS_KEYS, *IGNORED])
    file = with_defaults(file, PROCESSORS[processor])

    file.choice("do_resize", True)
    scaled, keeps_aspect = _side(file, "size", is_square=file.get("default_to_square", bool))
    side = scaled
    if processor == "ConvNext":
        file.choice("do_center_crop", False)
        if not keeps_aspect:
            raise file.error("size should be a shortest_edge for ConvNext's processor")
        keeps_aspect = side < CONVNEXT_SQUEEZES
        if keeps_aspect:
            scaled = int(side / read_between(file, "crop_pct", 0.1, 1))
    elif file.get("do_center_crop", bool):
        side, _ = _side(file, "crop_size", is_square=True)
        if side > scaled:
            raise file.error(f"a crop_size of {side}, beyond the size of {scaled}, is not supported")
    elif keeps_aspect:
        raise file.error("a size by shortest_edge is not supported without do_center_crop")
    resample = RESAMPLE[file.choice("resample", *RESAMPLE)]
    return Preprocessing(scaled, keeps_aspect, resample, side, _statistics(file))


def _processor(file: JsonConfig) -> str | None:
    """Return the first word of the processor class that the file names, such as "ViT"."""
    for key in CLASS_KEYS:
        if name := file.get(key, str, None):
            word = re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", name)
            if word not in PROCESSORS:
                raise file.error(f"{key} {name!r:.60} is not supported")
            return word
    return None


def _side(file: JsonConfig, key: str, is_square: bool) -> tuple[int, bool]:
    """Return a side in pixels, and whether it is that of the shorter edge alone."""
    size = file.values[key]
    if isinstance(size, dict):
        size = {name: value for name, value in size.items() if value is not None}
    match size:
        case {"shortest_edge": side, **rest} if not rest and key == "size":
            is_square = False
        case {"height": side, "width": width, **rest} if not rest and side == width:
            is_square = True
        case [side, width] if side == width:
            is_square = True
        case _:
            side = size
    if type(side) is not int or not 8 <= side <= LARGEST:
        raise file.error(f"{key} {size!r:.60} is not supported: it should be one side, from 8 to {LARGEST:,}")
    return side, not is_square


def with_defaults(file: JsonConfig, defaults: dict[str, Any]) -> JsonConfig:
    given = {key: value for key, value in file.values.items() if value is not None}
    return JsonConfig(defaults | given, file.where)


def read_between(file: JsonConfig, key: str, least: float, most: int) -> Any:
    """Read a number from `least` to `most`, of the same type as `least`."""
    value = file.get(key, type(least))
    if not least <= value <= most:
        raise file.error(f"{key} should be from {least} to {most:,}, not {value}")
    return value


def _statistics(file: JsonConfig) -> tuple[list[float], list[float]]:
    """Return the mean and the standard deviation of each channel, on a scale where white is 1."""
    white = 255 * (read_between(file, "rescale_factor", 1e-6, 1) if file.get("do_rescale", bool) else 1)
    mean, std = [0.0] * 3, [1.0] * 3
    if file.get("do_normalize", bool):
        mean = _channels(file, "image_mean", above=-math.inf)
        std = _channels(file, "image_std", above=0)
    return [x / white for x in mean], [x / white for x in std]


def _channels(file: JsonConfig, key: str, above: float) -> list[float]:
    given = file.values[key]
    values = given if isinstance(given, list) else [given] * 3
    if len(values) != 3 or not all(type(x) in (int, float) and above < x < math.inf for x in values):
        raise file.error(f"{key} {given!r:.60} is not supported")
    return values
