"""Reads and writes an image network and its heads as transformers' files."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct.backend import to_host
from tinyct.errors import TinyctError
from tinyct.io.folder import ExtraFiles, Folder
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints import transformers_folder
from tinyct.models.checkpoints.config import ACTIVATIONS, STALE, check_supported, read_fraction
from tinyct.models.checkpoints.weights import Weights, assign_weights
from tinyct.models.images import preprocessor_config
from tinyct.models.images.families import DINOV2, IMAGE_FAMILIES, ImageFamily
from tinyct.models.images.networks import ImageConfig, PatchLayout, ResNetLayout
from tinyct.models.images.preprocessor_config import read_between, with_defaults
from tinyct.nn.layers import meta_init
from tinyct.nn.module import Module, walk
from tinyct.vision.preprocessing import Preprocessing

BODY = "embeddings.", "embedder.", "encoder.", "layernorm.", "pooler."  # the body's Hugging Face prefixes
# Parts of the body that no vector uses. transformers would start them anew if they were gone.
UNUSED = re.compile(r"pooler\..*|embeddings\.mask_token|.*\.num_batches_tracked")
OWN_HEADS = "tinyct."  # transformers has no name for SimCLR v2's first layer, or for a classifier on it
LABEL_KEYS = "id2label", "label2id", "problem_type"


class ImageSourceCheckpoint(NamedTuple):
    """What a family's checkpoint holds beyond an ImageConfig. It is written back on saving."""

    family: ImageFamily
    layout: ResNetLayout | PatchLayout
    preprocessing: Preprocessing
    config: dict[str, Any]
    files: ExtraFiles
    unused: Weights = {}
    skipped: tuple[str, ...] = ()  # the layers of heads that tinyct lacks; these alone are not written back


def read_settings(folder: Folder, file: JsonConfig) -> tuple[ImageConfig, ImageSourceCheckpoint]:
    """Read the settings from config.json, which is `file`, and from preprocessor_config.json."""
    family = IMAGE_FAMILIES[file.values["model_type"]]
    for name in "adapter_config.json", "modules.json":
        if folder.has(name):
            raise TinyctError(f"{folder.name}: {name} is not supported in a model of images")
    check_supported(file, family.required)
    processor = folder.config(preprocessor_config.FILE)
    preprocessing = preprocessor_config.read_preprocessing(processor, family.processor)

    settings = with_defaults(file, family.settings)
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
    config = ImageConfig(family.network, side, depth, read_between(file, "embedding_size", 1, 8192))
    return config, ResNetLayout(blocks, widths, bottleneck, large=True)


def _transformer_shape(file: JsonConfig, family: ImageFamily, side: int) -> tuple[ImageConfig, PatchLayout]:
    width = read_between(file, "hidden_size", 1, 8192)
    square = read_between(file, "patch_size", 1, side)
    if family is DINOV2:
        intermediate_size = width * read_between(file, "mlp_ratio", 1, 64)
    else:
        intermediate_size = read_between(file, "intermediate_size", 1, 1 << 24)
    layout = PatchLayout(
        square=square,
        grid=read_between(file, "image_size", 1, 1 << 16) // square,
        heads=read_between(file, "num_attention_heads", 1, width),
        intermediate_size=intermediate_size,
        activation=ACTIVATIONS[file.choice("hidden_act", *ACTIVATIONS)],
        eps=read_fraction(file, "layer_norm_eps"),
        layer_scale=family is DINOV2,
        class_token=True,
    )
    depth = read_between(file, "num_hidden_layers", 1, 200)
    # The norm is that of new heads. With group norm, splitting a batch changes nothing.
    return ImageConfig(family.network, side, depth, width, "group"), layout


def _counts(file: JsonConfig, key: str, most: int) -> tuple[int, ...]:
    items = [JsonConfig({key: value}, file.where) for value in file.get(key, list)]
    return tuple(read_between(item, key, 1, most) for item in items)


def load_weights(encoder: Any, folder: Folder, file: JsonConfig) -> None:
    """Give an ImageEncoder the checkpoint's heads and weights. Those left over go to its `origin`."""
    origin = encoder.origin
    prefix = file.values["model_type"] + "."  # the body's names have it beside a head
    weights = {name.removeprefix(prefix): x for name, x in read_weights(folder).items()}

    has_first = f"{OWN_HEADS}first.layer.weight" in weights
    if has_first:
        encoder.first_layer(meta_init)
    count = np.size(weights.get(f"{_classifier_name(origin.family, has_first)}.bias", ()))
    if file.get("problem_type", str, None) not in (None, "single_label_classification"):
        count = 0  # only a classifier that picks one label is loaded
    if labels := transformers_folder.read_labels(file, count):
        encoder.classifier(labels, meta_init)

    names = hf_names(encoder, origin)
    unused = {name: x for name, x in weights.items() if UNUSED.fullmatch(name)}
    skipped = {name for name in weights if name not in names.values() and not name.startswith(BODY)}
    used = {name: x for name, x in weights.items() if name not in unused and name not in skipped}
    assign_weights(encoder, used, folder.name, names, hf_layout)
    skipped_layers = sorted({name.split(".")[0] for name in skipped})
    encoder.origin = origin._replace(unused=unused, skipped=tuple(skipped_layers))


def write_family(
    encoder: Module, origin: ImageSourceCheckpoint, labels: list[str], directory: Path, dtype: str
) -> None:
    names = hf_names(encoder, origin)
    weights = {names[name]: hf_layout(names[name], to_host(x.data)) for name, x in walk(encoder)}
    weights |= origin.unused
    config = {key: value for key, value in origin.config.items() if key not in (*STALE, *LABEL_KEYS)}
    if labels:
        config |= transformers_folder.label_entries(labels)
    config["architectures"] = [origin.family.name + "Model"]
    if f"{origin.family.classifier}.bias" in weights:
        config["architectures"] = [origin.family.name + "ForImageClassification"]
        prefix = config["model_type"] + "."
        weights = {prefix + name if name.startswith(BODY) else name: x for name, x in weights.items()}
    transformers_folder.write_checkpoint(config, weights, origin, directory, dtype)


def hf_names(encoder: Any, origin: ImageSourceCheckpoint) -> dict[str, str]:
    """Return the Hugging Face name of every tensor of the network and the heads."""
    is_bottleneck = isinstance(origin.layout, ResNetLayout) and origin.layout.bottleneck
    last = 2 if is_bottleneck else 1  # the number of a residual block's last layer
    names = {}
    for name, _ in walk(encoder.network):
        names[f"network.{name}"] = transformers_folder.map_name(name, origin.family.names, last=last)
    classifier = _classifier_name(origin.family, "first" in encoder.heads)
    for kind, prefix in ("first", f"{OWN_HEADS}first"), ("classifier", classifier):
        names |= {f"heads.{kind}.{name}": f"{prefix}.{name}" for name, _ in walk(encoder.heads.get(kind))}
    return names


def _classifier_name(family: ImageFamily, has_first: bool) -> str:
    return f"{OWN_HEADS}classifier" if has_first else family.classifier


def hf_layout(name: str, x: np.ndarray) -> np.ndarray:
    """Return a view of x in the file's shape: (out, in, rows, columns), or for embeddings, a batch of one."""
    if x.ndim == 4:
        return x.transpose(3, 2, 0, 1)
    return x.reshape(1, -1, x.shape[-1]) if name.endswith((".cls_token", ".position_embeddings")) else x
