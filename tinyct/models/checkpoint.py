"""A Transformer to and from transformers' files: config.json and model.safetensors."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct.backend import Array, to_host
from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_json
from tinyct.io.safetensors import read_weights, write_safetensors
from tinyct.io.section import Section
from tinyct.models.families import ACTIVATION_NAMES, FAMILIES, Family
from tinyct.nn.layers import blank
from tinyct.nn.module import Module, check_state
from tinyct.nn.transformer import Config, Transformer

FORMAT = 1

# Settings that would change the computation, and the values that tinyct computes.
REQUIRED_VALUES: dict[str, tuple[Any, ...]] = {
    "position_embedding_type": (None, "absolute"),
    "add_cross_attention": (None, False),
    "pruned_heads": (None, {}),
    "quantization_config": (None,),
    "auto_map": (None,),  # the model is defined by code that came with it
}


class Origin(NamedTuple):
    """What a checkpoint holds that the Transformer does not use. It is written back on saving."""

    family: Family
    config: dict[str, Any]
    pooler: dict[str, np.ndarray]  # transformers would fill this layer with random numbers if it were gone


def read_transformer(folder: Folder) -> tuple[Transformer, Origin]:
    file = Section(folder.json("config.json"), f"{folder.name}/config.json")
    file.check_format(FORMAT)
    family = FAMILIES[file.choice("model_type", *FAMILIES)]
    transformer = Transformer(_read_config(file, family), blank)

    weights = {}
    for name, values in read_weights(folder).items():
        name = name.removeprefix(family.model_type + ".")
        weights[name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")] = values
    if family.tied in weights and file.get("tie_word_embeddings", bool, True):
        weights.setdefault(family.their_name("tokens.weight"), weights[family.tied])

    # A task's head is no part of an encoder. Within the body, every weight must find its place.
    body = {name.split(".")[0] for name in family.names.values()}
    indices = ("embeddings.position_ids", "embeddings.token_type_ids")
    used = {name: w for name, w in weights.items() if name.split(".")[0] in body and name not in indices}
    adopt(transformer, used, folder.name, family.their_name)
    pooler = {name: w for name, w in weights.items() if name.startswith("pooler.")}
    return transformer, Origin(family, file.values, pooler)


def _read_config(file: Section, family: Family) -> Config:
    for key, supported in REQUIRED_VALUES.items():
        file.choice(key, *supported)
    config = Config(vocab_size=30522, **family.defaults)
    for name, key in family.settings.items():
        default = getattr(config, name)
        value = file.get(key, type(default), default)
        if name == "activation":
            value = ACTIVATION_NAMES[file.choice(key, *ACTIVATION_NAMES, default=default)]
        elif type(value) is int and not 0 < value <= (1000 if name == "layers" else 1 << 24):
            raise file.error(f"{key} {value} is out of range")
        elif type(value) is float and not 0 <= value < 1:
            raise file.error(f"{key} should be at least 0 and below 1, not {value}")
        setattr(config, name, value)
    if config.width % config.heads:
        raise file.error(f"a width of {config.width} does not divide into {config.heads} heads")
    return config


def adopt(module: Module, weights: dict[str, np.ndarray], source: str, their_name: Any = str) -> None:
    """Make these arrays the module's weights, as float32 and without a copy."""
    tensors = {their_name(name): tensor for name, tensor in module.named_tensors().items()}
    check_state({name: tensor.shape for name, tensor in tensors.items()}, weights, f"{source}: ")
    for name, tensor in tensors.items():
        if weights[name].dtype.kind != "f":
            raise TinyctError(f"{source}: the weight {name} is {weights[name].dtype}, not floating point")
        tensor.data = weights[name].astype(np.float32, copy=False)


def write_transformer(transformer: Transformer, origin: Origin, directory: Path, dtype: str) -> None:
    family, values = origin.family, dataclasses.asdict(transformer.config)
    values["activation"] = next(
        name for name, ours in ACTIVATION_NAMES.items() if ours == values["activation"]
    )
    stale = ("_name_or_path", "transformers_version", "torch_dtype")
    config = {key: value for key, value in origin.config.items() if key not in stale}
    config |= {key: values[name] for name, key in family.settings.items()}
    config |= {"model_type": family.model_type, "architectures": [family.architecture]}
    # transformers computes in the dtype named here, so it stays float32 however the weights are stored.
    write_json(directory / "config.json", config | {"dtype": "float32", "tinyct_format": FORMAT})
    weights = {family.their_name(name): w for name, w in transformer.state_dict().items()}
    write_weights(weights | origin.pooler, directory, dtype)


def write_weights(weights: dict[str, Array], directory: Path, dtype: str) -> None:
    stored = {}
    for name, values in weights.items():
        with np.errstate(over="ignore"):
            stored[name] = to_host(values).astype(dtype, copy=False)
        if not np.isfinite(stored[name]).all():
            raise TinyctError(f"the weight {name} is not finite in {dtype}, so the model was not saved")
    write_safetensors(directory / "model.safetensors", stored, {"format": "pt"})
