"""Fused attention: one launch forward and two backward. attention.cuh explains the kernels."""

import functools
from typing import Any

import cupy
import numpy as np

from tinyct_kernels.cuda import tile
from tinyct_kernels.cuda.attention_groups import sum_groups
from tinyct_kernels.cuda.attention_plan import Pair, Plan, plan_for
from tinyct_kernels.cuda.attention_shapes import SIZES, Extras, variant
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, dense, dropout_arguments, empty
from tinyct_kernels.cuda.tile import GPU, LOG2_E, Tiled

NO_WINDOW = (1 << 30) - 1


@functools.cache
def compiled(name: str, products: str, short: bool, size: int, extras: tuple[bool, ...], gpu: GPU) -> Tiled:
    return Tiled(variant(name, products, short, size, Extras(*extras), gpu))


class Launches:
    """All of a call that is the same in every layer."""

    def __init__(self, heads: int, kv_heads: int, window: int | None, reach: int, scale: float, *kind: Any):
        self.passes: dict[str, Any] = {}
        self.heads = heads
        self.kind = kind  # of the kernels
        self.sight = NO_WINDOW if window is None else min(int(window), NO_WINDOW)
        scales = np.float32(scale * LOG2_E), np.float32(1 / scale)
        self.numbers = heads, kv_heads, self.sight, reach, *scales

    def of(self, name: str, plan: Plan) -> Any:
        """A pass's launch, its spans and its bytes of shared memory."""
        if name not in self.passes:
            kernel = compiled(name, *self.kind)
            spans = plan.spans(kernel.rows, name == "keys", self.sight)
            self.passes[name] = kernel.over(len(spans) * self.heads), spans, kernel.shared
        return self.passes[name]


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
    heads, dtype, (queries, width) = int(heads), q.dtype, q.shape
    products, size = tile.products_for(dtype), width // heads
    if not products or size not in SIZES or bias is not None:
        return None
    if k.shape != v.shape or not dtype == k.dtype == v.dtype or not (q.size and k.size):
        return None
    scale = size**-0.5 if scale is None else float(scale)
    plan = plan_for(offsets, key_offsets, ranks)
    if plan is None or not tile.can_scale(scale):
        return None

    kv_heads = heads if kv_heads is None else int(kv_heads)
    reach = 0 if table is None else table.shape[1] // 2
    extras = table is not None, noise is not None, window is not None, kv_heads < heads
    kind = products, plan.is_short, size, extras, tile.gpu()
    settings = heads, kv_heads, window, reach, scale, *kind
    launches = plan.launches.get(settings)
    if launches is None:
        launches = plan.launches[settings] = Launches(*settings)
    entries = None if table is None else dense(table, FLOAT32)
    common = dense(q), dense(k), dense(v), *plan.ranks, entries, *launches.numbers, *dropout_arguments(noise)

    y, levels = empty(q.shape, dtype), empty((heads, queries), FLOAT32)
    launch, spans, shared = launches.of("forward", plan)
    launch((spans, *common, y, levels, queries), shared)

    def backward(dy: Array) -> tuple[Array, ...]:
        dy = dense(dy, dtype)
        dq, notes = empty(q.shape, dtype), empty((heads, queries, 4), FLOAT32)
        launch, spans, shared = launches.of("queries", plan)
        dtables: Array = None if table is None else cupy.zeros((len(spans), *table.shape), FLOAT32)
        launch((spans, *common, y, levels, dy, dq, dtables, notes, queries), shared)

        of_keys = k.shape[0], width
        dk, dv = empty(of_keys, dtype), empty(of_keys, dtype)
        launch, spans, shared = launches.of("keys", plan)
        launch((spans, *common, dy, notes, dk, dv, queries), shared)
        if kv_heads < heads:
            dk, dv = sum_groups(dk, dv, kv_heads, size)
        if table is None:
            return dq, dk, dv, None, None
        # A lone entry shifts all scores alike. Its gradient is 0, and the sum would be only rounding.
        dtable = dtables.sum(axis=0) if reach else cupy.zeros(table.shape, FLOAT32)
        return dq, dk, dv, dtable.astype(table.dtype, copy=False), None

    return y, backward


# Now, so that a compiler that doesn't work fails the import.
compiled("forward", "fma", True, 64, (False,) * 4, tile.gpu())
