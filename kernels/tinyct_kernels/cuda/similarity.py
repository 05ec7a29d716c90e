"""The log-sum-exp of a similarity matrix that is never held. similarity.cuh explains the kernels."""

import functools

import cupy
import numpy as np

from tinyct_kernels.cuda import tile
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, blocks, dense, upload
from tinyct_kernels.cuda.tile import GPU, LOG2_E, Shape, Tiled, Variant

CHUNK = 128  # columns at a time
SHAPES = {  # by products and whether rows are wider than a chunk: forward, and backward
    ("fma", False): (Shape(64, 32, 3), Shape(64, 32, 2)),
    ("fma", True): (Shape(64, 32, 2), Shape(64, 32, 2)),
    ("mma", False): (Shape(128, 64, 2), Shape(128, 64, 1)),
    ("mma", True): (Shape(128, 64, 2), Shape(128, 64, 1)),
    ("wgmma", False): (Shape(128, 128, 2), Shape(128, 64, 2)),
    ("wgmma", True): (Shape(128, 64, 2), Shape(128, 64, 1)),
}


def variant(result: str, products: str, wide: bool, gpu: GPU) -> Variant:
    """The kernel whose result is "y", "da", "db" or, where a meets itself, "both" in one."""
    row = tile.row_bytes(products, CHUNK)

    def shared(shape: Shape) -> int:
        """Its Buffers."""
        own = shape.rows * row * (shape.stages if wide else 1)
        return own + shape.stages * shape.step * (row + (16 if result in ("db", "both") else 4))

    shape = SHAPES[products, wide][result != "y"].fitted(shared, gpu)
    name = "similarity_forward" if result == "y" else "similarity_backward"
    settings = ("wide", wide), ("owns_a", result != "db"), ("symmetric", result == "both")
    return Variant(name, products, CHUNK, shape, shared(shape), settings, gpu)


@functools.cache
def compiled(result: str, products: str, wide: bool, gpu: GPU) -> Tiled:
    return Tiled(variant(result, products, wide, gpu))


def similarity_logsumexp(
    a: Array, b: Array = None, *, scale: float, groups: tuple[np.ndarray, np.ndarray]
) -> Result:
    symmetric, b = b is None, a if b is None else b
    products, given = tile.products_for(a.dtype), a.shape[1]
    if not (products and a.dtype == b.dtype and a.size and b.size and tile.can_scale(scale)):
        return None
    chunks = blocks(given, CHUNK)
    # Scores are recomputed for each chunk. In float32, many wide rows are faster by cuBLAS.
    if (products == "fma" and chunks > 4 and len(a) * len(b) >= 1 << 20) or not tile.fit_int32(*groups):
        return None

    width, factor = chunks * CHUNK, np.float32(scale * LOG2_E)
    a, b = (padded(a, width),) * 2 if a is b else (padded(a, width), padded(b, width))
    a_groups, b_groups = (upload(each, np.int32) for each in groups)
    y, rows = cupy.empty(len(a), FLOAT32), cupy.empty((len(a), 4), FLOAT32)
    forward = compiled("y", products, chunks > 1, tile.gpu())
    forward(blocks(len(a), forward.rows), a, b, a_groups, b_groups, y, rows, len(a), len(b), width, factor)

    def gradient(result: str, own: Array, other: Array, *notes: Array) -> Array:
        kernel, out = compiled(result, products, chunks > 1, tile.gpu()), cupy.empty(own.shape, own.dtype)
        kernel(
            (blocks(len(own), kernel.rows), chunks),
            own,
            other,
            *notes,
            out,
            len(own),
            len(other),
            width,
            factor,
        )
        return out if given == width else out[:, :given].copy()

    def backward(dy: Array) -> tuple[Array, Array]:
        rows[:, 0] = dy
        if symmetric:
            return gradient("both", a, a, rows, rows), None
        return gradient("da", a, b, rows, b_groups), gradient("db", b, a, b_groups, rows)

    return y, backward


def padded(x: Array, width: int) -> Array:
    """Columns of zeros change no dot product."""
    if x.shape[1] == width:
        return dense(x)
    wider = cupy.zeros((len(x), width), x.dtype)
    wider[:, : x.shape[1]] = x
    return wider


# Now, so that a compiler that doesn't work fails the import.
compiled("y", "fma", False, tile.gpu())
