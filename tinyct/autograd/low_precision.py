"""A layer's product on fewer bits: `linear` in bfloat16, and in int8. Both give float32.

bfloat16 is the upper half of a float32: the same range, with 8 bits of precision in place of 24.

int8 writes each row as a scale times whole numbers from -127 to 127, its codes. A weight has a scale for each
output, and x one for each token, so a text's result does not depend on the rest of its batch.

    y[t, m] = x_scale[t] * weight_scale[m] * sum_k x_code[t, k] * weight_code[m, k] + bias[m]

A Transformer has a few channels that are far larger than the rest, and would leave those only a few codes.
So both sides are first turned by one rotation, which keeps every dot product and spreads a large value over
BLOCK channels (Ashkboos et al. 2024, arXiv:2404.00456). No sample of data is needed.
"""

import functools
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from tinyct import backend
from tinyct.autograd import checks
from tinyct.autograd.tensor import Tensor, has_kernel, record
from tinyct.backend import Array
from tinyct.errors import TinyctError

BLOCK = 64
HADAMARD = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6) / 8  # (BLOCK, BLOCK)
NO_TRAINING = "int8 has no gradient, so it cannot train: use precision 'float32' or 'bfloat16'"


def round_to_bfloat16(x: Array) -> Array:
    """To the nearest, and from a tie to the even one. float64 is for checking gradients, and stays."""
    if x.dtype != np.float32:
        return x
    bits = x.view(np.uint32)
    is_odd = (bits >> 16) & 1
    rounded = (bits + 0x7FFF + is_odd) & 0xFFFF0000
    xp = backend.array_module(x)
    return xp.where(xp.isnan(x), x, rounded.view(np.float32))


@has_kernel(checks.linear)
def bfloat16_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, /) -> Tensor:
    """`linear`, where each of the three products rounds its factors. All sums stay in float32."""
    x_rows = round_to_bfloat16(x.data).reshape(-1, x.shape[-1])  # (T, In)
    w = round_to_bfloat16(weight.data)  # (Out, In)
    y = (x_rows @ w.T).reshape(*x.shape[:-1], len(w))
    if bias is not None:
        y = y + bias.data

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dy_rows = dy.reshape(-1, len(w))  # (T, Out)
        rounded = round_to_bfloat16(dy_rows)
        return (rounded @ w).reshape(x.shape), rounded.T @ x_rows, dy_rows.sum(axis=0)

    return record(y, (x, weight, bias), backward)


def rotate(x: np.ndarray) -> np.ndarray:
    """Each block of a row of x (N, K) times HADAMARD. Zeros fill up the last block."""
    x = np.pad(x, [(0, 0), (0, -x.shape[1] % BLOCK)])
    return (x.reshape(-1, BLOCK) @ HADAMARD).reshape(x.shape)


def quantize(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes (N, K) and scales (N, 1), whose product is close to x. A row's largest value becomes ±127."""
    scales = np.abs(x).max(axis=1, keepdims=True) / 127
    codes = np.rint(x / np.maximum(scales, 1e-30))  # a row of zeros stays so
    return np.nan_to_num(codes).astype(np.int8), scales  # a NaN lives on in its row's scale


class Int8Weight:
    """Quantised once, and then called for each product. A kernel's class may stand in for it."""

    def __init__(self, weight: np.ndarray) -> None:
        self.codes, self.scales = quantize(rotate(weight))  # (Out, K) and (Out, 1)

    def __call__(self, x: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        codes, scales = quantize(rotate(x))  # (T, K) and (T, 1)
        # float64 holds these sums exactly, and NumPy multiplies it far faster than integers.
        sums = codes.astype(np.float64) @ self.codes.T.astype(np.float64)  # (T, Out)
        y = sums.astype(np.float32) * (scales * self.scales.T)
        return y if bias is None else y + bias


class Int8Linear:
    """`linear` for one layer. It keeps the quantised weight, and makes another if the weight is replaced."""

    def __init__(self, weight: Tensor) -> None:
        self.source: Array = None
        self.quantized(weight)

    def quantized(self, weight: Tensor) -> Callable[..., Array]:
        if weight.data is not self.source:
            self._quantized = (backend.int8_kernel() or Int8Weight)(np.asarray(weight.data))
            self.source = weight.data
        return self._quantized

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None = None, /) -> Tensor:
        bias_data = None if bias is None else bias.data
        checks.linear(x.data, weight.data, bias_data)
        y = self.quantized(weight)(x.data.reshape(-1, x.shape[-1]), bias_data)  # (T, Out)

        def backward(dy: Array) -> NoReturn:
            raise TinyctError(NO_TRAINING)

        return record(y.reshape(*x.shape[:-1], len(weight)), (x, weight, bias), backward)
