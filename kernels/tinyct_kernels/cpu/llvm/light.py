"""The kernels of encoding and of other jobs with no gradient. They need no Numba, so they start at once.

On a few rows the time goes in Python's calls. So each op here is a single call, and so is a whole block.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct_kernels.buffers import empty
from tinyct_kernels.cpu.llvm import rows
from tinyct_kernels.cpu.llvm.attention import attend
from tinyct_kernels.cpu.llvm.native import LANES, serves
from tinyct_kernels.cpu.llvm.panels import Paired, Panels
from tinyct_kernels.cpu.llvm.programs import Place, Program, program
from tinyct_kernels.cpu.llvm.thin import Thin, thin

_gelu, _layer_norm, _attend = program(rows.gelu), program(rows.layer_norm), program(attend)


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None, bfloat16: bool = False) -> Any:
    return thin(x, weight, bias, _kind_for(x.size // x.shape[-1], bfloat16))


def gelu(x: np.ndarray, bias: np.ndarray | None = None, *, approximate: str = "none") -> Any:
    bias = np.zeros(x.shape[-1:], np.float32) if bias is None else bias
    if x.ndim != 2 or not serves(x.shape[1], x, bias):
        return None
    y = np.add(x, bias, out=empty(x.shape))
    _gelu(y, rows.NEGATED_GATES[approximate])
    return y, None


def layer_norm(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None, residual: np.ndarray | None = None,
    *, eps: float = 1e-12, noise: Any = None, centred: bool = True,
) -> Any:  # fmt: skip
    bias = np.zeros_like(weight) if bias is None else bias
    residual = np.zeros_like(x) if residual is None else residual
    if noise or x.ndim != 2 or not serves(len(bias), x, weight, bias, residual):
        return None
    y = empty(x.shape)
    _layer_norm(x, residual, weight, bias, y, eps=eps, centred=centred)
    return y, None


def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, table: np.ndarray | None = None, bias: Any = None,
    *, heads: int, offsets: np.ndarray, ranks: Any = None, window: int | None = None,
    scale: float | None = None, kv_heads: int | None = None, **more: Any,
) -> Any:  # fmt: skip
    """Only self-attention, with no mask but a causal one and a window."""
    is_plain = all(x is None for x in (bias, *more.values())) and k.shape == v.shape
    offsets, table, longest = _rule(offsets, table, heads)
    if not (is_plain and q.size and serves(q.shape[1] // heads, q, k, v, table)):
        return None
    before = after = longest if window is None else min(window, longest)
    if ranks is not None:
        positions = np.arange(len(q)) - np.repeat(offsets[:-1], np.diff(offsets))
        if not all(np.array_equal(rank, positions) for rank in ranks):
            return None
        after = 0
    if after < longest:
        reach, distances = table.shape[1] // 2, np.arange(-longest, longest + 1)
        table = table.take(distances.clip(-reach, reach) + reach, axis=1)
        table[:, (distances < -before) | (distances > after)] = -np.inf
    y = empty(q.shape)
    _attend(q, k, v, y, offsets, table, longest=longest, scale=scale, sight=(before, after))
    return y, None


def _rule(offsets: np.ndarray, table: np.ndarray | None, heads: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The offsets and the table as `attend` takes them, and the longest sequence's length."""
    ends = offsets.tolist()
    table = np.zeros((heads, 1), np.float32) if table is None else np.ascontiguousarray(table)
    return np.array(ends, np.int64), table, max(map(operator.sub, ends[1:], ends), default=0)


def block(
    x: np.ndarray, weights: Sequence[Any], vectors: Sequence[np.ndarray], table: np.ndarray | None,
    *, heads: int, offsets: np.ndarray, approximate: str, bfloat16: bool = False, **settings: Any,
) -> np.ndarray | None:  # fmt: skip
    """BERT's block. Its six `weights` are all arrays, or all int8.Packed.

    `vectors` are their biases, and then each norm's weight and bias.
    """
    offsets, table, longest = _rule(offsets, table, heads)
    kind = type(weights[0])
    if len({*map(type, weights)}) > 1 or offsets[-1] != len(x):
        return None
    if kind is np.ndarray:
        kind, arrays, floats = _kind_for(len(x), bfloat16), weights, weights
    else:
        arrays, floats = [array for weight in weights for array in weight.arrays], []
    if not (len(table) == heads and serves(LANES, x, table, *vectors, *floats)):
        return None
    y = empty(x.shape)
    given = x, y, offsets, table, rows.NEGATED_GATES[approximate], *vectors, *arrays
    return y if _block(*given, kind=kind, longest=longest, **settings) else None


def _kind_for(tokens: int, bfloat16: bool) -> type[Thin]:
    """On few rows, turning or rounding the weight would take longer than the product."""
    return Thin if tokens < 64 else Paired if bfloat16 else Panels


@program
def _block(
    p: Program, x: Place, y: Place, offsets: Place, table: Place, gate: Place, *rest: Place,
    kind: Any, longest: int, scale: float | None, eps: tuple[float, float],
) -> None:  # fmt: skip
    vectors, arrays = rest[:10], rest[10:]
    each = len(arrays) // 6
    weights = [arrays[start : start + each] for start in range(0, len(arrays), each)]
    shapes = [kind.shape_of(weight[0]) for weight in weights]
    (N, C), (F, _), (H, _) = x.shape, shapes[4], table.shape
    fits = shapes == [(C, C)] * 4 + [(F, C), (C, F)] and C % (H * LANES) == 0
    fits &= [vector.shape for vector in vectors] == [(C,)] * 4 + [(F,)] + [(C,)] * 5
    if not (fits and all(kind.serves(N, *shape) for shape in shapes)):
        return

    def linear(prepared: Any, layer: int) -> Place:
        result = p.room(N, shapes[layer][0])
        kind.multiply(p, prepared, weights[layer], vectors[layer], result)
        return result

    p.expect(C * F)
    prepared = kind.prepare(p, x)
    q, k, v = linear(prepared, 0), linear(prepared, 1), linear(prepared, 2)
    mixed = p.room(N, C)
    attend(p, q, k, v, mixed, offsets, table, longest, scale)
    h = linear(kind.prepare(p, mixed), 3)
    rows.layer_norm(p, h, x, vectors[6], vectors[7], h, eps[0])

    wide = linear(kind.prepare(p, h), 4)  # (N, F)
    rows.gelu(p, wide, gate)
    rows.layer_norm(p, linear(kind.prepare(p, wide), 5), h, vectors[8], vectors[9], y, eps[1])


light = {
    "linear": linear,
    "bfloat16_linear": functools.partial(linear, bfloat16=True),
    "gelu": gelu,
    "silu": functools.partial(gelu, approximate="silu"),
    "layer_norm": layer_norm,
    "rms_norm": functools.partial(layer_norm, eps=1e-6, centred=False),
    "attention": attention,
    "block": block,
}
