"""The last step of attention's backward pass, where a group of heads shares its keys and values."""

from tinyct_kernels.cuda.rows import Variants, sweep
from tinyct_kernels.cuda.runtime import Array, empty

VARIANTS = Variants("attention_groups.cu")


def sum_groups(each_dk: Array, each_dv: Array, kv_heads: int, size: int) -> tuple[Array, Array]:
    """Add up the gradients of each group's heads: (keys, heads * size) -> (keys, kv_heads * size)."""
    rows, width, dtype = len(each_dk), kv_heads * size, each_dk.dtype
    dk, dv = empty((rows, width), dtype), empty((rows, width), dtype)
    program, packs = VARIANTS.pick(dtype, width)
    program.add_up(
        *sweep(rows, packs), dk, dv, each_dk, each_dv, rows, width, size, each_dk.shape[1] // width
    )
    return dk, dv
