"""A network for images and its heads to and from transformers' files."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct.backend import to_host
from tinyct.errors import TinyctError, warn
from tinyct.io.folder import ExtraFiles, Folder, write_extra_files, write_json
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints.config import ACTIVATIONS, FORMAT, REQUIRED, STALE
from tinyct.models.checkpoints.weights import Weights, assign_weights, write_weights
from tinyct.models.images import preprocessor_config
from tinyct.models.images.families import DINOV2, IMAGE_FAMILIES, ImageFamily
from tinyct.models.images.networks import ImageConfig, PatchLayout, ResNetLayout
from tinyct.nn.layers import meta_init
from tinyct.nn.module import Module, check_state, walk
from tinyct.vision.preprocessing import Preprocessing

BODY = "embeddings.", "embedder.", "encoder.", "layernorm.", "pooler."  # how their names for it begin
# Parts of the body that no vector uses. transformers would start them anew if they were gone.
SPARE = re.compile(r"pooler\..*|embeddings\.mask_token|.*\.num_batches_tracked")
OWN_HEADS = "tinyct."  # transformers has no place for SimCLR v2's first layer, or for a classifier on it
LABEL_KEYS = "id2label", "label2id", "problem_type"


class ImageSourceCheckpoint(NamedTuple):
    """What a family's checkpoint states beyond an ImageConfig, and what is written back on saving."""

    family: ImageFamily
    layout: ResNetLayout | PatchLayout
    preprocessing: Preprocessing
    config: dict[str, Any]
    files: ExtraFiles
    spare: Weights = {}
    skipped: tuple[str, ...] = ()  # the layers of heads that tinyct lacks; these alone are not written back


def read_settings(folder: Folder, file: JsonConfig) -> tuple[ImageConfig, ImageSourceCheckpoint]:
    """From config.json, which is `file`, and preprocessor_config.json."""
    family = IMAGE_FAMILIES[file.values["model_type"]]
    for name in "adapter_config.json", "modules.json":
        if folder.has(name):
            raise TinyctError(f"{folder.name}: {name} is not supported in a model of images")
    for key, supported in REQUIRED.items():
        file.choice(key, *supported)
    for key, value in family.required.items():
        file.choice(key, None, value)
    processor = folder.config(preprocessor_config.FILE)
    preprocessing = preprocessor_config.read_preprocessing(processor, family.processor)

    stated = {key: value for key, value in file.values.items() if value is not None}
    settings = JsonConfig(family.settings | stated, file.where)
    read_shape = _resnet_shape if family.network == "resnet" else _transformer_shape
    config, layout = read_shape(settings, family, preprocessing.side)
    files: ExtraFiles = {preprocessor_config.FILE: folder.read(preprocessor_config.FILE)}
    return config, ImageSourceCheckpoint(family, layout, preprocessing, file.values, files)


def _resnet_shape(file: JsonConfig, family: ImageFamily, side: int) -> tuple[ImageConfig, ResNetLayout]:
    bottleneck = file.choice("layer_type", "basic", "bottleneck") == "bottleneck"
    blocks = _counts(file, "depths", 64)
    widths = _counts(file, "hidden_sizes", 1 << 16)
    if not 2 <= len(blocks) == len(widths) or min(widths) < 4:
        raise file.error(
            "depths and hidden_sizes should describe the same stages: two or more, at least 4 wide"
        )
    depth = sum(blocks) * (3 if bottleneck else 2) + 2  # as the paper counts layers
    if depth > 200:
        raise file.error(f"depths {list(blocks)!r:.60} is out of range")
    config = ImageConfig(family.network, side, depth, _count(file, "embedding_size", 8192))
    return config, ResNetLayout(blocks, widths, bottleneck, large=True)


def _transformer_shape(file: JsonConfig, family: ImageFamily, side: int) -> tuple[ImageConfig, PatchLayout]:
    width = _count(file, "hidden_size", 8192)
    square = _count(file, "patch_size", side)
    if family is DINOV2:
        intermediate_size = width * _count(file, "mlp_ratio", 64)
    else:
        intermediate_size = _count(file, "intermediate_size", 1 << 24)
    layout = PatchLayout(
        square=square,
        grid=_count(file, "image_size", 1 << 16) // square,
        heads=_count(file, "num_attention_heads", width),
        intermediate_size=intermediate_size,
        activation=ACTIVATIONS[file.choice("hidden_act", *ACTIVATIONS)],
        eps=file.get("layer_norm_eps", float),
        layer_scale=family is DINOV2,
        class_token=True,
    )
    if not 0 <= layout.eps < 1:
        raise file.error(f"layer_norm_eps should be at least 0 and below 1, not {layout.eps}")
    # The norm is that of new heads. With group norm, splitting a batch changes nothing.
    return ImageConfig(family.network, side, _count(file, "num_hidden_layers", 200), width, "group"), layout


def _count(file: JsonConfig, key: str, most: int) -> int:
    value = file.get(key, int)
    if not 1 <= value <= most:
        raise file.error(f"{key} should be from 1 to {most:,}, not {value}")
    return value


def _counts(file: JsonConfig, key: str, most: int) -> tuple[int, ...]:
    return tuple(_count(JsonConfig({key: value}, file.where), key, most) for value in file.get(key, list))


def read_family_weights(folder: Folder, file: JsonConfig) -> Weights:
    """Beside a head, the body's weights have the model_type as a prefix. These do not."""
    prefix = file.values["model_type"] + "."
    return {name.removeprefix(prefix): x for name, x in read_weights(folder).items()}


def heads_in_config(file: JsonConfig, weights: Weights, family: ImageFamily) -> tuple[bool, list[str]]:
    """Whether there is a first layer; and the labels, if there is a classifier that picks one of them."""
    has_first = f"{OWN_HEADS}first.layer.weight" in weights
    count = np.size(weights.get(f"{_classifier_name(family, has_first)}.bias", ()))
    if file.get("problem_type", str, None) not in (None, "single_label_classification"):
        count = 0
    named = file.section("id2label", {}).values
    return has_first, [str(named.get(str(n), f"LABEL_{n}")) for n in range(count)]


def fill(
    encoder: Module, origin: ImageSourceCheckpoint, weights: Weights, source: str
) -> ImageSourceCheckpoint:
    """Give an encoder its weights. Returns the origin, with a note of those that are left over."""
    names = hf_names(encoder, origin)
    shapes = {names[name]: hf_layout(name, meta_init(*x.shape)).shape for name, x in walk(encoder)}
    spare = {name: x for name, x in weights.items() if SPARE.fullmatch(name)}
    skipped = {name for name in weights if name not in shapes and not name.startswith(BODY)}
    used = {name: x for name, x in weights.items() if name not in spare and name not in skipped}
    check_state(shapes, used, f"{source}: ")
    ours = {names[name]: our_layout(used[names[name]], x.shape) for name, x in walk(encoder)}
    assign_weights(encoder, ours, source, names)
    return origin._replace(spare=spare, skipped=tuple(sorted({name.split(".")[0] for name in skipped})))


def write_family(
    encoder: Module, origin: ImageSourceCheckpoint, labels: list[str], directory: Path, dtype: str
) -> None:
    names = hf_names(encoder, origin)
    weights = {names[name]: hf_layout(name, to_host(x.data)) for name, x in walk(encoder)} | origin.spare
    config = {key: value for key, value in origin.config.items() if key not in (*STALE, *LABEL_KEYS)}
    config["dtype"] = "float32"  # transformers computes in this, however the weights are stored
    config["tinyct_format"] = FORMAT
    if labels:
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: n for n, label in enumerate(labels)}
    architecture = origin.family.name + "Model"
    if f"{origin.family.classifier}.bias" in weights:
        architecture = origin.family.name + "ForImageClassification"
        prefix = config["model_type"] + "."
        weights = {prefix + name if name.startswith(BODY) else name: x for name, x in weights.items()}
    config["architectures"] = [architecture]
    write_json(directory / "config.json", dict(sorted(config.items())))
    write_weights(weights, directory, dtype)
    write_extra_files(origin.files, directory)
    if origin.skipped:
        lost = ", ".join(origin.skipped)
        warn(f"saving as {architecture}, without the heads that tinyct does not load: {lost}")


def hf_names(encoder: Any, origin: ImageSourceCheckpoint) -> dict[str, str]:
    """Ours -> theirs, for every tensor of the network and the heads."""
    known = origin.family.names
    is_bottleneck = isinstance(origin.layout, ResNetLayout) and origin.layout.bottleneck
    names = {}
    for name, _ in walk(encoder.network):
        pattern = re.sub(r"\d+", "{}", name)
        layer, _, part = pattern.rpartition(".")
        theirs = known.get(pattern) or f"{known[layer]}.{part}"
        names[f"network.{name}"] = theirs.format(*re.findall(r"\d+", name), last=2 if is_bottleneck else 1)
    classifier = _classifier_name(origin.family, "first" in encoder.heads)
    for kind, theirs in ("first", f"{OWN_HEADS}first"), ("classifier", classifier):
        names |= {f"heads.{kind}.{name}": f"{theirs}.{name}" for name, _ in walk(encoder.heads.get(kind))}
    return names


def _classifier_name(family: ImageFamily, has_first: bool) -> str:
    return f"{OWN_HEADS}classifier" if has_first else family.classifier


def hf_layout(name: str, x: np.ndarray) -> np.ndarray:
    """A convolution is (Out, In, rows, columns) there. The embeddings are a batch of one sequence."""
    if x.ndim == 4:
        return x.transpose(3, 2, 0, 1)
    return x.reshape(1, -1, x.shape[-1]) if name.endswith((".class_token", ".positions")) else x


def our_layout(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(x.transpose(2, 3, 1, 0)) if x.ndim == 4 else x.reshape(shape)
