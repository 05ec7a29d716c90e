"""A module's weights to and from a file's arrays. Either way, each must be finite."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct.backend import Array, to_host
from tinyct.errors import TinyctError
from tinyct.io.storage.safetensors import is_mapped, write_safetensors
from tinyct.nn.layers import meta_init
from tinyct.nn.module import Module, check_state, stored_values, walk

Weights = dict[str, np.ndarray]
Layout = Callable[[str, np.ndarray], np.ndarray]  # a weight's name and values -> a view in the file's shape
NO_MATCH = "(?!)"  # a pattern that no name matches


class Conversion(NamedTuple):
    """How a family's files differ from the Transformer by more than names: fused or transposed layers."""

    joined: dict[str, list[str]] = {}  # a layer of the file -> those that it holds, one under the other
    transposed: str = NO_MATCH  # the names of matrices that are stored as (inputs, outputs)
    buffers: str = NO_MATCH  # the names of arrays that are no weights

    def read(self, stored: Weights) -> Weights:
        """Split and transpose a file's arrays. It empties `stored`, so that no weight is held twice."""
        weights: Weights = {}
        for name in [name for name in stored if not re.fullmatch(self.buffers, name)]:
            x = stored.pop(name)
            if re.fullmatch(self.transposed, name):
                x = np.ascontiguousarray(x.T)
            parts = self._parts(name)
            if parts and x.ndim:
                weights |= dict(zip(parts, np.array_split(x, len(parts))))
            else:
                weights[name] = x
        return weights

    def written(self, weights: Weights) -> Weights:
        fused_name = {f".{part}.": f".{layer}." for layer, parts in self.joined.items() for part in parts}
        stored = {}
        for name, x in weights.items():
            if part := next((part for part in fused_name if part in name), None):
                name = name.replace(part, fused_name[part])
                if name in stored:
                    continue
                x = np.concatenate([weights[each] for each in self._parts(name)])
            stored[name] = x.T if re.fullmatch(self.transposed, name) else x
        return stored

    def _parts(self, name: str) -> list[str]:
        """Return the names of the arrays that a stored one holds, if it holds several."""
        for layer, parts in self.joined.items():
            if f".{layer}." in name:
                return [name.replace(f".{layer}.", f".{part}.") for part in parts]
        return []


def hf_layout(name: str, x: np.ndarray, heads: int) -> np.ndarray:
    """Return x as the file shapes it. XLNet gives the heads an axis, and transposes most projections."""
    if name == "mask_emb":
        return x[None, None]
    if kind := re.fullmatch(r"layer\.\d+\.rel_attn\.(\w+)", name):
        x = x.T if kind[1] in ("q", "k", "v", "r") else x
        return x.reshape(*x.shape[:-1], heads, -1)
    return x


def assign_weights(
    module: Module, weights: Weights, source: str, names: Any = None, layout: Layout = lambda name, x: x
) -> Any:
    """Make these arrays the module's weights, as float32 and where possible without a copy."""
    tensors = {names[name] if names else name: tensor for name, tensor in walk(module)}
    shapes = {name: layout(name, meta_init(*tensor.shape)).shape for name, tensor in tensors.items()}
    check_state(shapes, weights, f"{source}: ")
    for name, tensor in tensors.items():
        if weights[name].dtype.kind != "f":
            raise TinyctError(f"{source}: the weight {name} is {weights[name].dtype}, not floating point")
        if layout(name, tensor.data) is tensor.data:  # the file has this weight in tinyct's own layout
            tensor.data = weights[name].astype(np.float32, copy=False)
        else:
            tensor.data = np.empty(tensor.shape, np.float32)
            layout(name, tensor.data)[...] = weights[name]
        # A mapped table stays unread. What comes of its rows is checked instead: see finite_output.
        values = stored_values(tensor.data)
        if not is_mapped(values) and not is_finite(values):
            raise TinyctError(f"{source}: the weight {name} has a value that is not finite")
    return module


def is_finite(x: np.ndarray) -> bool:
    """Say whether all values are finite. Testing only the minimum and the maximum takes no memory."""
    return bool(np.isfinite(x.min(initial=0)) and np.isfinite(x.max(initial=0)))


def check_mapped(module: Module) -> None:
    """Check the memory-mapped tables now, so that work that reads them whole does not fail at its end."""
    for name, weight in module.state_dict().items():
        values = stored_values(weight)
        if is_mapped(values) and not is_finite(values):
            raise TinyctError(f"the weight {name} has a value that is not finite")


def finite_output(x: Array) -> np.ndarray:
    """Return a model's output on the host, or raise if it is not finite."""
    output = to_host(x)
    if not is_finite(output):
        raise TinyctError("the model gave a value that is not finite: a weight is damaged, or too large")
    return output


def write_weights(weights: dict[str, Any], directory: Path, dtype: str, rotates: bool = True) -> None:
    stored = {}
    float_dtype = "float32" if dtype == "int8" else dtype
    for name, values in weights.items():
        stored_dtype = None if values.dtype.kind == "i" else float_dtype  # a counter stays a whole number
        with np.errstate(over="ignore"):
            stored[name] = np.asarray(to_host(values), stored_dtype, order="C")
        if not is_finite(stored[name]):
            raise TinyctError(f"the weight {name} is not finite in {dtype}, so the model was not saved")
    if dtype == "int8":
        from tinyct.models.checkpoints.int8 import quantized

        stored = quantized(stored, rotates)
    write_safetensors(directory / "model.safetensors", stored, {"format": "pt"})
