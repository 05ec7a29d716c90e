"""How the attention kernels are tiled. The shapes were timed on an H100, those for mma.sync too.

A GPU with less shared memory, such as a T4, gets them halved until they fit.
"""

from typing import NamedTuple

from tinyct_kernels.cuda.tile import GPU, Shape, Variant, row_bytes

PASSES = "forward", "queries", "keys"
SIZES = 32, 64, 128

# By products, kind of work and head size, a shape for each pass. "short" sequences would leave a large tile
# mostly empty, so one warp takes 16 rows. "busy" is "long" with any Extras.
SHAPES = {
    ("fma", "short", 32): (Shape(16, 8, 8), Shape(16, 8, 8), Shape(16, 8, 8)),
    ("fma", "short", 64): (Shape(16, 8, 8), Shape(16, 8, 8), Shape(16, 8, 8)),
    ("fma", "short", 128): (Shape(16, 8, 8), Shape(16, 8, 6), Shape(16, 8, 6)),
    ("fma", "long", 32): (Shape(64, 32, 2), Shape(64, 32, 2), Shape(64, 32, 2)),
    ("fma", "long", 64): (Shape(64, 32, 2), Shape(64, 32, 2), Shape(64, 32, 2)),
    ("fma", "long", 128): (Shape(64, 32, 2), Shape(32, 16, 2), Shape(64, 8, 2)),
    ("mma", "short", 32): (Shape(16, 16, 16), Shape(16, 16, 16), Shape(16, 16, 16)),
    ("mma", "short", 64): (Shape(16, 16, 16), Shape(16, 16, 12), Shape(16, 16, 12)),
    ("mma", "short", 128): (Shape(16, 16, 8), Shape(16, 16, 8), Shape(16, 16, 8)),
    ("mma", "long", 32): (Shape(64, 64, 2), Shape(64, 64, 2), Shape(64, 64, 2)),
    ("mma", "long", 64): (Shape(64, 64, 2), Shape(64, 64, 2), Shape(64, 64, 2)),
    ("mma", "long", 128): (Shape(64, 64, 2), Shape(64, 32, 2), Shape(64, 16, 2)),
    ("wgmma", "long", 32): (Shape(64, 64, 4), Shape(64, 64, 4), Shape(64, 64, 3)),
    ("wgmma", "long", 64): (Shape(64, 128, 3), Shape(128, 64, 2, 3), Shape(64, 128, 2)),
    ("wgmma", "long", 128): (Shape(128, 64, 2), Shape(64, 64, 2), Shape(64, 64, 2)),
    ("wgmma", "busy", 32): (Shape(64, 64, 4), Shape(64, 64, 3), Shape(64, 64, 3)),
    ("wgmma", "busy", 64): (Shape(64, 64, 3), Shape(64, 64, 3), Shape(64, 64, 2)),
    ("wgmma", "busy", 128): (Shape(64, 64, 2), Shape(64, 64, 2), Shape(64, 32, 2)),
}


class Extras(NamedTuple):
    """What a kernel does besides plain attention. Each needs registers."""

    has_table: bool
    has_dropout: bool
    has_window: bool
    has_groups: bool  # of heads that share their keys and values


def variant(name: str, products: str, short: bool, size: int, extras: Extras, gpu: GPU) -> Variant:
    if products == "wgmma" and short:  # it takes no fewer than 64 rows
        products = "mma"
    work = "short" if short else "busy" if products == "wgmma" and any(extras) else "long"
    row = row_bytes(products, size)

    def shared(shape: Shape) -> int:
        """Each kernel's Buffers."""
        passing = shape.stages * shape.step
        table_sums = extras.has_table * shape.rows * shape.step * 4
        return {
            "forward": shape.rows * row + passing * (2 * row + 4),
            "queries": 2 * shape.rows * row + passing * (2 * row + 4) + table_sums,
            "keys": 2 * shape.rows * row + passing * (2 * row + 16),
        }[name]

    shape = SHAPES[products, work, size][PASSES.index(name)].fitted(shared, gpu)
    flags = tuple(extras._asdict().items())
    return Variant(f"attention_{name}", products, size, shape, shared(shape), flags, gpu)
