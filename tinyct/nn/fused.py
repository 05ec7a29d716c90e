"""A whole block as one kernel, for jobs with no gradient. On one sentence, Python's calls would dominate.

Only BERT's own block, with no dropout, has such a kernel. `Block.forward` is its reference.
"""

import functools
from collections.abc import Callable
from typing import Any

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.low_precision import Int8Linear, bfloat16_linear
from tinyct.nn.attention import Attention, AttentionMask
from tinyct.nn.layers import LayerNorm, Linear

GELUS = {"gelu": "none", "gelu_tanh": "tanh"}  # each activation's `approximate`
PART_TYPES = [Attention, LayerNorm, LayerNorm, *[Linear] * 6]


def has_fused_kernel(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(forward)
    def call(block: Any, x: Tensor, mask: AttentionMask, dropouts: Any, *more: Any, **named: Any) -> Tensor:
        kernel = backend.kernel("block", x.data)
        if kernel is not None and is_plain_self_attention(mask, dropouts, *more, **named):
            y = _run_kernel(kernel, block, x, mask)
            if y is not None:
                return Tensor(y)
        return forward(block, x, mask, dropouts, *more, **named)

    return call


def is_plain_self_attention(
    mask: AttentionMask, dropouts: Any, cache: Any = None, with_mems: Any = None, encoded: Any = None
) -> bool:
    """Say whether the fused kernel supports this call. Of the mask, it reads only `offsets` and `table`."""
    if cache is not None or with_mems is not None or encoded is not None:
        return False
    if any(noise is not None for noise in dropouts):
        return False
    unsupported = mask.key_offsets, mask.ranks, mask.bias, mask.pairs, mask.window, mask.rotation
    return all(part is None for part in unsupported)


def _run_kernel(kernel: Callable[..., Any], block: Any, x: Tensor, mask: AttentionMask) -> Any:
    attention, mlp = block.attention, block.mlp
    if (
        block.pre_norm
        or block.mlp_output_norm
        or attention.relative
        or mlp.gate
        or mlp.activation not in GELUS
    ):
        return None
    if attention.kv_heads or attention.query_norm or block.attention_scale is not None:
        return None
    norms = block.attention_norm, block.mlp_norm
    layers = attention.query, attention.key, attention.value, attention.output, mlp.up, mlp.down
    parts = attention, *norms, *layers
    is_replaced = any("forward" in vars(part) for part in (mlp, *parts))  # as by a user's adapter
    if is_replaced or [type(part) for part in parts] != PART_TYPES or type(mlp).__qualname__ != "MLP":
        return None
    vectors = [layer.bias for layer in layers]
    vectors += [norms[0].weight, norms[0].bias, norms[1].weight, norms[1].bias]
    if None in vectors:
        return None
    return kernel(
        x.data, [_weight(layer) for layer in layers], [vector.data for vector in vectors],
        None if mask.table is None else mask.table.data, heads=attention.heads, offsets=mask.offsets,
        approximate=GELUS[mlp.activation], scale=attention.scale, eps=(norms[0].eps, norms[1].eps),
        bfloat16=all(layer.multiply is bfloat16_linear for layer in layers),
    )  # fmt: skip


def _weight(layer: Linear) -> Any:
    if isinstance(layer.multiply, Int8Linear):
        return layer.multiply.quantized(layer.weight)
    return layer.weight.data
