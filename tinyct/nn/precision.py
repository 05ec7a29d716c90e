"""Running a model's blocks in bfloat16 or int8 on a CPU. Its weights stay what they are.

Only the products of the blocks' Linear layers change: they are nearly all of the work.
Embeddings, norms, attention and heads stay in float32.
"""

import contextlib
import ctypes
import itertools
import mmap
import tempfile

import numpy as np

from tinyct.autograd.low_precision import Int8Linear, bfloat16_linear
from tinyct.nn.block import Block
from tinyct.nn.layers import Linear
from tinyct.nn.module import Module, modules, stored_values


def set_precision(model: Module, precision: str) -> None:
    blocks = [part for part in modules(model) if isinstance(part, Block)]
    layers = list(dict.fromkeys(part for part in modules(blocks) if isinstance(part, Linear)))
    # Of the weights that a folder stored in int8, those of the blocks and of the tokens can stay so.
    parts = list(modules(model))
    is_tied = any(getattr(part, "table", "") is None for part in parts)  # a head multiplies by all the tokens
    tables = [part.tokens for part in parts if hasattr(part, "tokens") and not is_tied]
    staying = {part.weight for part in (*layers, *tables)} if precision == "int8" else set()
    for tensor in model.named_tensors().values():
        if stored_values(tensor.data) is not tensor.data and tensor not in staying:
            tensor.data = np.asarray(tensor.data)
    if precision == "int8":
        _to_int8([layer for layer in layers if not isinstance(layer.multiply, Int8Linear)])
        return
    for layer in layers:
        if isinstance(layer.multiply, Int8Linear):
            layer.weight.data = layer.weight.data.copy()  # back in memory, where training can change it
        layer.multiply = bfloat16_linear if precision == "bfloat16" else None


def _to_int8(layers: list[Linear]) -> None:
    """Quantise the layers. From now on only `save` reads the float32 weights, so they move to a file."""
    products = {layer: Int8Linear(layer.weight) for layer in layers}
    in_float32 = [layer for layer in layers if isinstance(layer.weight.data, np.ndarray)]
    for layer, original in zip(in_float32, _on_disk([layer.weight.data for layer in in_float32])):
        layer.weight.data = products[layer].source = original
    for layer, product in products.items():
        layer.multiply = product
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # glibc may keep the freed weights' memory, unless it is told not to


def _on_disk(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Return the arrays memory-mapped from a temporary file, read-only; or unchanged, if that fails."""
    with contextlib.suppress(OSError, ValueError), tempfile.TemporaryFile() as file:
        file.writelines(np.ascontiguousarray(x).data for x in arrays)
        file.flush()
        view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        ends = itertools.accumulate(x.nbytes for x in arrays)
        parts = (view[end - x.nbytes : end] for x, end in zip(arrays, ends))
        return [np.frombuffer(part, x.dtype).reshape(x.shape) for x, part in zip(arrays, parts)]
    return arrays
