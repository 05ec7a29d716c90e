"""The modules that follow the Transformer in sentence-transformers' folder, each in a folder of its own."""

from pathlib import Path
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_json
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints.weights import assign_weights, write_weights
from tinyct.models.pooling import MODES, Dense, Dropout, Layer, LayerNorm, Normalize, Pooling, activation_name
from tinyct.nn.config import Config
from tinyct.nn.layers import Linear, meta_init

LAYERS = ["Dense", "Normalize", "LayerNorm", "Dropout"]
ON_THE_VECTOR = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")


def read_mix(folder: Folder, config: Config, settings: dict[str, Any]) -> tuple[float, ...]:
    if not settings.get("output_hidden_states"):  # sentence-transformers then passes the module by
        return (1.0,)
    count = config.layers + 1 - folder.config("config.json").get("layer_start", int, 4)
    weights = read_weights(folder).get("layer_weights", np.empty(0))
    if weights.shape != (count,) or count > config.layers + 1 or not 0 < abs(weights.sum()) < np.inf:
        raise TinyctError(f"{folder.name}: layer_weights should be {count} numbers that do not add up to 0")
    return tuple(weights.tolist())


def read_pooling(folder: Folder, width: int, mix: tuple[float, ...]) -> Pooling:
    file = folder.config("config.json")
    widths = ["word_embedding_dimension", "embedding_dimension"]
    file.only([*widths, "pooling_mode", "include_prompt", *MODES.values()])
    for key in widths:
        file.choice(key, None, width)
    modes = file.values.get("pooling_mode") or [
        mode for mode, flag in MODES.items() if file.get(flag, bool, False)
    ]
    try:
        modes = tuple(modes or ["mean"]) if isinstance(modes, list) else (modes,)
        return Pooling(modes, file.get("include_prompt", bool, True), mix)
    except TinyctError as error:
        raise file.error(str(error)) from None


def read_layer(kind: str, folder: Folder) -> Layer:
    if kind == "Normalize":
        folder.config("config.json", {}).only([], **ON_THE_VECTOR)
        return Normalize()
    file = folder.config("config.json")
    if kind == "Dropout":
        file.only(["dropout"])
        rate = file.get("dropout", float, 0.2)
        if not 0 <= rate < 1:
            raise file.error(f"dropout should be at least 0 and below 1, not {rate}")
        return Dropout(rate)
    if kind == "LayerNorm":
        file.only(["dimension"])
        return assign_weights(LayerNorm(_read_size(file, "dimension")), read_weights(folder), folder.name)
    return assign_weights(_blank_dense(file), read_weights(folder), folder.name)


def _blank_dense(file: JsonConfig) -> Dense:
    file.only(["in_features", "out_features", "bias", "activation_function"], **ON_THE_VECTOR)
    function = file.get("activation_function", str, "torch.nn.Tanh")
    activation = activation_name(function, f"{file.where}: activation_function")
    inputs = _read_size(file, "in_features")
    outputs = _read_size(file, "out_features")
    return Dense(Linear(inputs, outputs, file.get("bias", bool, True), meta_init), activation)


def _read_size(file: JsonConfig, key: str) -> int:
    size = file.get(key, int)
    if not 0 < size <= 1 << 24:
        raise file.error(f"{key} {size} is out of range")
    return size


def write_mix(mix: tuple[float, ...], c: Config, directory: Path, dtype: str) -> None:
    span = {"layer_start": c.layers + 1 - len(mix), "num_hidden_layers": c.layers}
    write_json(directory / "config.json", {"word_embedding_dimension": c.width, **span})
    write_weights({"layer_weights": np.array(mix)}, directory, dtype)


def write_pooling(pooling: Pooling, width: int, directory: Path) -> None:
    config: dict[str, Any] = {"word_embedding_dimension": width}
    if list(pooling.modes) == [mode for mode in MODES if mode in pooling.modes]:
        config |= {flag: mode in pooling.modes for mode, flag in MODES.items()}
    else:  # flags cannot state an order
        config["pooling_mode"] = pooling.modes
    if not pooling.include_prompt:
        config["include_prompt"] = False
    write_json(directory / "config.json", config)


def write_layer(layer: Layer, directory: Path, dtype: str) -> None:
    if isinstance(layer, Dense):
        write_json(directory / "config.json", _dense_config(layer))
    elif isinstance(layer, LayerNorm):
        write_json(directory / "config.json", {"dimension": len(layer.norm.weight)})
    elif isinstance(layer, Dropout):
        write_json(directory / "config.json", {"dropout": layer.rate})
    if weights := layer.state_dict():
        write_weights(weights, directory, dtype)


def _dense_config(dense: Dense) -> dict[str, Any]:
    out_features, in_features = dense.linear.weight.shape
    home = "linear" if dense.activation == "Identity" else "activation"
    return {
        "in_features": in_features,
        "out_features": out_features,
        "bias": dense.linear.bias is not None,
        "activation_function": f"torch.nn.modules.{home}.{dense.activation}",
    }
