"""Fused attention: one launch forward and two backward. attention.cuh explains the kernels."""

import functools
from typing import Any

import cupy
import numpy as np

from tinyct_kernels.cuda import tile
from tinyct_kernels.cuda.attention_plan import Pair, plan_for
from tinyct_kernels.cuda.attention_shapes import SIZES, variant
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, dense, dropout_arguments
from tinyct_kernels.cuda.tile import LOG2_E, Tiled

SHORT = 48  # tokens
NO_WINDOW = (1 << 30) - 1


@functools.cache
def compiled(name: str, products: str, short: bool, size: int, table: bool, dropout: bool) -> Tiled:
    return Tiled(variant(name, products, short, size, table, dropout))


def attention(
    q: Array,
    k: Array,
    v: Array,
    table: Array = None,
    bias: Array = None,
    *,
    heads: int,
    offsets: np.ndarray,
    key_offsets: np.ndarray | None = None,
    ranks: Pair | None = None,
    window: int | None = None,
    kv_heads: int | None = None,
    scale: float | None = None,
    noise: Any = None,
) -> Result:
    heads, dtype, queries = int(heads), q.dtype, len(q)
    products, size = tile.products_for(dtype), q.shape[1] // heads
    if not products or size not in SIZES or bias is not None:
        return None
    if k.shape != v.shape or not dtype == k.dtype == v.dtype or not (q.size and k.size):
        return None
    scale = size**-0.5 if scale is None else float(scale)
    plan = plan_for((offsets, offsets if key_offsets is None else key_offsets), ranks)
    if plan is None or not tile.can_scale(scale):
        return None

    q, k, v = dense(q), dense(k), dense(v)
    entries = None if table is None else dense(table.astype(FLOAT32, copy=False))
    reach = 0 if table is None else table.shape[1] // 2
    scales = np.float32(scale * LOG2_E), np.float32(1 / scale)
    kv_heads = heads if kv_heads is None else int(kv_heads)
    sight = NO_WINDOW if window is None else min(int(window), NO_WINDOW)
    common = q, k, v, *plan.ranks, entries, heads, kv_heads, sight, reach, *scales, *dropout_arguments(noise)
    settings = products, plan.typical_length <= SHORT, size, table is not None, noise is not None

    def launch(name: str, *arguments: Any) -> None:
        kernel = compiled(name, *settings)
        spans = plan.spans(kernel.rows, name == "keys", sight)
        kernel(len(spans) * heads, spans, *common, *arguments, queries)

    y, levels = cupy.empty(q.shape, dtype), cupy.empty((heads, queries), FLOAT32)
    launch("forward", y, levels)

    def summed(dx: Array) -> Array:
        """Each query head has written its own gradient for the keys, or values, that its group shares."""
        copies = dx.astype(FLOAT32, copy=False).reshape(len(k), kv_heads, -1, size)
        return copies.sum(axis=2).reshape(k.shape).astype(dtype)

    def backward(dy: Array) -> tuple[Array, ...]:
        dy = dense(dy.astype(dtype, copy=False))
        dq, dk, dv = (cupy.empty((len(x), q.shape[1]), dtype) for x in (q, k, v))
        notes = cupy.empty((heads, queries, 4), FLOAT32)
        dtables: Array = None
        if table is not None:
            spans = plan.spans(compiled("queries", *settings).rows, False, sight)
            dtables = cupy.zeros((len(spans), *table.shape), FLOAT32)
        launch("queries", y, levels, dy, dq, dtables, notes)
        launch("keys", dy, notes, dk, dv)
        if kv_heads < heads:
            dk, dv = summed(dk), summed(dv)
        if table is None:
            return dq, dk, dv, None, None
        # A lone entry shifts all scores alike. Its gradient is 0, and the sum would be only rounding.
        dtable = dtables.sum(axis=0) if reach else cupy.zeros(table.shape, FLOAT32)
        return dq, dk, dv, dtable.astype(table.dtype, copy=False), None

    return y, backward


# Now, so that a compiler that doesn't work fails the import.
compiled("forward", "fma", True, 64, False, False)
