"""The kernels of a light job, such as one sentence. They need no Numba, and save no gradient.

With so few rows, the time goes in Python's calls. So each op here is a single call, and so is a whole block.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct_kernels.cpu.llvm import rows
from tinyct_kernels.cpu.llvm.attention import attend
from tinyct_kernels.cpu.llvm.jobs import Jobs
from tinyct_kernels.cpu.llvm.native import serves
from tinyct_kernels.cpu.llvm.thin import Thin, thin


def gelu(x: np.ndarray, bias: np.ndarray | None = None, *, approximate: str = "none") -> Any:
    if bias is None or not serves(len(bias), x, bias):
        return None
    jobs, y = Jobs(), np.empty_like(x)
    rows.gelu(jobs, x, bias, approximate, y)
    jobs.run()
    return y, None


def layer_norm(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, residual: np.ndarray | None = None,
    *, eps: float = 1e-12, noise: Any = None,
) -> Any:  # fmt: skip
    bias = np.zeros_like(weight) if bias is None else bias
    residual = np.zeros_like(x) if residual is None else residual
    if noise or not serves(len(bias), x, weight, bias, residual):
        return None
    jobs = Jobs()
    y = rows.layer_norm(jobs, x, residual, weight, bias, eps)
    jobs.run()
    return y, None


def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, table: np.ndarray | None = None, bias: Any = None,
    *, heads: int, offsets: np.ndarray, scale: float | None = None, **more: Any,
) -> Any:  # fmt: skip
    """Only where every token sees all of its own sequence."""
    is_plain = all(x is None for x in (bias, *more.values())) and q.shape == k.shape == v.shape
    if not (is_plain and q.size and serves(q.shape[1] // heads, q, k, v) and _is_float32(table)):
        return None
    jobs = Jobs()
    y = attend(jobs, q, k, v, table, heads, offsets, scale)
    jobs.run()
    return y, None


def block(
    x: np.ndarray, weights: Sequence[Any], biases: Sequence[np.ndarray], norms: Sequence[tuple[Any, ...]],
    table: np.ndarray | None, *, heads: int, offsets: np.ndarray, scale: float | None, approximate: str,
) -> np.ndarray | None:  # fmt: skip
    """BERT's block. The six weights, in the order below, are all arrays or all int8.Packed.

    Each of the two norms is a weight, a bias and an epsilon.
    """
    layers = [Thin(weight) if isinstance(weight, np.ndarray) else weight for weight in weights]
    query, key, value, output, up, down = layers
    C, F = down.shape
    vectors = [*biases, *norms[0][:2], *norms[1][:2]]
    shapes = [layer.shape for layer in layers], [x.shape[1:], *(vector.shape for vector in vectors)]
    if shapes != ([(C, C)] * 4 + [(F, C), (C, F)], [(C,)] * 5 + [(F,)] + [(C,)] * 5):
        return None
    if not (serves(C // heads, x, *vectors) and _is_float32(table) and all(w.serves(len(x)) for w in layers)):
        return None

    jobs = Jobs(C * F)
    h = query.prepare(jobs, x)
    q, k, v = (layer.multiply(jobs, h, bias) for layer, bias in zip((query, key, value), biases))
    h = attend(jobs, q, k, v, table, heads, offsets, scale)
    h = output.multiply(jobs, output.prepare(jobs, h), biases[3])
    x = rows.layer_norm(jobs, h, x, *norms[0])

    h = up.multiply(jobs, up.prepare(jobs, x), np.zeros(F, np.float32))
    rows.gelu(jobs, h, biases[4], approximate, h)
    h = down.multiply(jobs, down.prepare(jobs, h), biases[5])
    y = rows.layer_norm(jobs, h, x, *norms[1])
    jobs.run()
    return y


def _is_float32(table: np.ndarray | None) -> bool:
    return table is None or table.dtype == np.float32


light = {
    "linear": thin,
    "bfloat16_linear": thin,  # on so few rows, rounding the weight would take longer than the product
    "gelu": gelu,
    "layer_norm": layer_norm,
    "attention": attention,
    "block": block,
}
