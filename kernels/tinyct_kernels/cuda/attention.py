"""Fused attention: one launch forward and two backward. attention.cuh explains the kernels."""

import functools
from typing import Any

import cupy
import numpy as np

from tinyct_kernels.cuda import tile
from tinyct_kernels.cuda.attention_plan import Pair, plan_for
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, dense, dropout_arguments
from tinyct_kernels.cuda.tile import LOG2_E, Shape, Tiled, Variant

PASSES = "forward", "queries", "keys"
SIZES = 32, 64, 128
SHORT = 40  # up to this mean length, a warp or two take a sequence, and wgmma's 64 rows would be mostly empty
SHAPES = {  # by products, whether sequences are short, and head size; for each pass
    ("fma", True, 32): (Shape(32, 16, 6), Shape(32, 16, 6), Shape(32, 16, 6)),
    ("fma", True, 64): (Shape(32, 16, 4), Shape(32, 16, 4), Shape(32, 16, 4)),
    ("fma", True, 128): (Shape(32, 16, 2), Shape(32, 16, 2), Shape(32, 8, 2)),
    ("fma", False, 32): (Shape(64, 32, 3), Shape(64, 32, 3), Shape(64, 32, 2)),
    ("fma", False, 64): (Shape(64, 32, 2), Shape(64, 32, 2), Shape(64, 32, 2)),
    ("fma", False, 128): (Shape(64, 32, 2), Shape(32, 16, 2), Shape(64, 8, 2)),
    ("mma", True, 32): (Shape(32, 32, 6), Shape(32, 32, 6), Shape(32, 32, 6)),
    ("mma", True, 64): (Shape(32, 32, 6), Shape(32, 32, 6), Shape(32, 32, 4)),
    ("mma", True, 128): (Shape(32, 32, 4), Shape(32, 32, 4), Shape(32, 16, 4)),
    ("mma", False, 32): (Shape(128, 64, 2), Shape(64, 64, 2), Shape(64, 64, 2)),
    ("mma", False, 64): (Shape(128, 64, 2), Shape(64, 64, 2), Shape(64, 64, 2)),
    ("mma", False, 128): (Shape(64, 64, 2), Shape(64, 64, 2), Shape(64, 32, 2)),
    ("wgmma", False, 32): (Shape(64, 128, 3), Shape(128, 64, 2, 3), Shape(64, 64, 3)),
    ("wgmma", False, 64): (Shape(64, 128, 3), Shape(128, 64, 2, 3), Shape(64, 128, 2)),
    ("wgmma", False, 128): (Shape(128, 64, 2), Shape(64, 64, 2), Shape(64, 64, 2)),
}


def variant(
    name: str, products: str, short: bool, size: int, table: bool, dropout: bool, shape: Any = None
) -> Variant:
    if products == "wgmma" and short:
        products = "mma"
    if shape is None:
        shape = SHAPES[products, short, size][PASSES.index(name)]
        if (table or dropout) and shape.step >= (64 if products == "wgmma" else 32):  # these need registers
            shape = shape._replace(step=shape.step // 2)
    row, passing = tile.row_bytes(products, size), shape.stages * shape.step
    shared = {  # each kernel's Buffers
        "forward": shape.rows * row + passing * (2 * row + 4),
        "queries": 2 * shape.rows * row + passing * (2 * row + 4) + table * shape.rows * shape.step * 4,
        "keys": 2 * shape.rows * row + passing * (2 * row + 16),
    }[name]
    flags = ("has_table", table), ("has_dropout", dropout)
    return Variant(f"attention_{name}", products, size, shape, shared, flags)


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
    scale: float | None = None,
    noise: Any = None,
) -> Result:
    heads, dtype, queries = int(heads), q.dtype, len(q)
    products, size = tile.products_for(dtype), q.shape[1] // heads
    if (
        not products
        or size not in SIZES
        or bias is not None
        or k.shape != v.shape
        or not dtype == k.dtype == v.dtype
    ):
        return None
    scale = size**-0.5 if scale is None else float(scale)
    plan = plan_for((offsets, offsets if key_offsets is None else key_offsets), ranks)
    if plan is None or not 1e-20 < scale < 1e20 or not queries or not len(k):
        return None

    q, k, v = dense(q), dense(k), dense(v)
    entries = None if table is None else dense(table.astype(FLOAT32, copy=False))
    reach = 0 if table is None else table.shape[1] // 2
    scales = np.float32(scale * LOG2_E), np.float32(1 / scale)
    common = q, k, v, *plan.ranks, entries, heads, reach, *scales, *dropout_arguments(noise)
    settings = products, plan.mean_length <= SHORT, size, table is not None, noise is not None

    def launch(name: str, *arguments: Any) -> None:
        kernel = compiled(name, *settings)
        spans = plan.spans(kernel.rows, name == "keys")
        kernel(len(spans) * heads, spans, *common, *arguments, queries)

    y, levels = cupy.empty(q.shape, dtype), cupy.empty((heads, queries), FLOAT32)
    launch("forward", y, levels)

    def backward(dy: Array) -> tuple[Array, ...]:
        dy = dense(dy.astype(dtype, copy=False))
        dq, dk, dv = cupy.empty(q.shape, dtype), cupy.empty(k.shape, dtype), cupy.empty(k.shape, dtype)
        notes, dtables = cupy.empty((heads, queries, 4), FLOAT32), None
        if table is not None:
            spans = plan.spans(compiled("queries", *settings).rows)
            dtables = cupy.zeros((len(spans), *table.shape), FLOAT32)
        launch("queries", y, levels, dy, dq, dtables, notes)
        launch("keys", dy, notes, dk, dv)
        return (
            dq,
            dk,
            dv,
            None if dtables is None else dtables.sum(axis=0).astype(table.dtype, copy=False),
            None,
        )

    return y, backward


compiled(
    "forward", "fma", True, 64, False, False
)  # now, so that a compiler that doesn't work fails the import
