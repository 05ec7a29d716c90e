"""A module's weights to and from a file's arrays. Either way, each must be finite."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.backend import Array, to_host
from tinyct.errors import TinyctError
from tinyct.io.storage.safetensors import is_mapped, write_safetensors
from tinyct.nn.layers import meta_init
from tinyct.nn.module import Module, check_state, walk

Weights = dict[str, np.ndarray]


def hf_layout(name: str, x: np.ndarray, heads: int) -> np.ndarray:
    """XLNet gives the heads an axis, and stores most projections transposed. This is a view of x."""
    if name == "mask_emb":
        return x[None, None]
    if kind := re.fullmatch(r"layer\.\d+\.rel_attn\.(\w+)", name):
        x = x.T if kind[1] in ("q", "k", "v", "r") else x
        return x.reshape(*x.shape[:-1], heads, -1)
    return x


def assign_weights(module: Module, weights: Weights, source: str, names: Any = None, heads: int = 1) -> Any:
    """Make these arrays the module's weights, as float32 and where possible without a copy."""
    tensors = {names[name] if names else name: tensor for name, tensor in walk(module)}
    shapes = {
        name: hf_layout(name, meta_init(*tensor.shape), heads).shape for name, tensor in tensors.items()
    }
    check_state(shapes, weights, f"{source}: ")
    for name, tensor in tensors.items():
        if weights[name].dtype.kind != "f":
            raise TinyctError(f"{source}: the weight {name} is {weights[name].dtype}, not floating point")
        if shapes[name] == tensor.shape:
            tensor.data = weights[name].astype(np.float32, copy=False)
        else:
            tensor.data = np.empty(tensor.shape, np.float32)
            hf_layout(name, tensor.data, heads)[...] = weights[name]
        # A mapped table stays unread. What comes of its rows is checked instead: see finite_output.
        if not is_mapped(tensor.data) and not is_finite(tensor.data):
            raise TinyctError(f"{source}: the weight {name} has a value that is not finite")
    return module


def is_finite(x: np.ndarray) -> bool:
    """A NaN or an infinity shows in the least value or the greatest, and finding those takes no memory."""
    return bool(np.isfinite(x.min(initial=0)) and np.isfinite(x.max(initial=0)))


def check_mapped(module: Module) -> None:
    """For work that will read the mapped tables whole, and should not find a fault only at its end."""
    for name, values in module.state_dict().items():
        if is_mapped(values) and not is_finite(values):
            raise TinyctError(f"the weight {name} has a value that is not finite")


def finite_output(x: Array) -> np.ndarray:
    """A model's output, on the host."""
    output = to_host(x)
    if not is_finite(output):
        raise TinyctError("the model gave a value that is not finite: a weight is damaged, or too large")
    return output


def write_weights(weights: dict[str, Any], directory: Path, dtype: str) -> None:
    stored = {}
    for name, values in weights.items():
        with np.errstate(over="ignore"):  # a counter stays a whole number
            stored[name] = np.asarray(to_host(values), None if values.dtype.kind == "i" else dtype, order="C")
        if not is_finite(stored[name]):
            raise TinyctError(f"the weight {name} is not finite in {dtype}, so the model was not saved")
    write_safetensors(directory / "model.safetensors", stored, {"format": "pt"})
