"""Weights that are stored in int8. A row is a scale times codes from -127 to 127, as in low_precision.py.

A Transformer's rows are rotated first, just as the int8 kernels rotate them. So the kernels arrive at the
same codes again, and a weight is rounded only once. Vectors, such as biases, stay in float32.
"""

from typing import Any

import numpy as np

from tinyct.autograd.low_precision import BLOCK, quantize, rotate
from tinyct.errors import TinyctError

SMALLEST = 4096  # a matrix with fewer values is not worth rounding
SUFFIXES = ".codes", ".rotated_codes"


class Int8Array:
    """Stands in for a float32 matrix. Indexing it restores only those rows, and any other use all of it."""

    dtype = np.dtype(np.float32)
    ndim = 2

    def __init__(self, codes: np.ndarray, scales: np.ndarray, is_rotated: bool) -> None:
        self.codes = codes  # (rows, columns)
        self.scales = scales  # (rows, 1)
        self.is_rotated = is_rotated
        self.shape = codes.shape
        self.size = codes.size

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, tuple) or rows is None:
            return self[:][rows]
        x = self.codes[rows] * self.scales[rows]
        return (
            rotate(x.reshape(-1, x.shape[-1])).reshape(x.shape) if self.is_rotated else x
        )  # its own inverse

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:].astype(dtype or self.dtype, copy=False)

    def astype(self, dtype: Any, copy: bool = True, **options: Any) -> Any:
        return self if dtype == self.dtype and not copy else self[:].astype(dtype, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)


def quantized(weights: dict[str, np.ndarray], rotates: bool) -> dict[str, np.ndarray]:
    """Return the arrays to store: each large matrix as its codes and its scales."""
    stored = {}
    for name, x in weights.items():
        if x.ndim != 2 or x.size < SMALLEST or x.dtype.kind != "f":
            stored[name] = x
            continue
        is_rotated = rotates and x.shape[1] % BLOCK == 0
        codes, scales = quantize(rotate(x) if is_rotated else x)
        stored[name + (".rotated_codes" if is_rotated else ".codes")] = codes
        stored[name + ".scales"] = scales
    return stored


def with_int8_arrays(stored: dict[str, Any], source: str) -> dict[str, Any]:
    """Return the weights of a file that `quantized` made."""
    weights = dict(stored)
    for key in [key for key in stored if key.endswith(SUFFIXES)]:
        name = key.rpartition(".")[0]
        codes = weights.pop(key)
        scales = weights.pop(name + ".scales", np.empty(0))
        is_rotated = key.endswith(".rotated_codes")
        is_matrix = codes.dtype == np.int8 and codes.ndim == 2 and not (is_rotated and codes.shape[1] % BLOCK)
        if not is_matrix or scales.shape != (len(codes), 1) or scales.dtype != np.float32:
            raise TinyctError(f"{source}: the weight {name} is damaged: its codes do not match its scales")
        weights[name] = Int8Array(codes, scales, is_rotated)
    return weights
