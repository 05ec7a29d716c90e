"""A whole block as one kernel, for a job so light that its time would go in Python's calls.

Only BERT's own block, with no dropout, has such a kernel. `Block.forward` is its reference.
"""

import functools
from collections.abc import Callable
from typing import Any

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.rounded import Int8Linear
from tinyct.nn.attention import Attention, AttentionMask
from tinyct.nn.layers import LayerNorm, Linear

GELUS = {"gelu": "none", "gelu_tanh": "tanh"}  # each activation's `approximate`


def has_fused_kernel(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(forward)
    def call(block: Any, x: Tensor, mask: AttentionMask, dropouts: Any, *more: Any, **named: Any) -> Tensor:
        kernel = backend.kernel("block", x.data)
        if kernel is not None and is_plain(block):
            others = *mask._replace(offsets=None, table=None), *dropouts, *more, *named.values()
            y = _run(kernel, block, x, mask) if all(other is None for other in others) else None
            if y is not None:
                return Tensor(y)
        return forward(block, x, mask, dropouts, *more, **named)

    return call


def is_plain(block: Any) -> bool:
    """Is it BERT's, with no part that a user has replaced?"""
    attention, mlp = block.attention, block.mlp
    if block.pre_norm or not _is_own(attention, Attention) or attention.relative is not None:
        return False
    if type(mlp).__module__ != type(block).__module__ or "forward" in vars(mlp):
        return False
    norms = block.attention_norm, block.mlp_norm
    return (
        mlp.gate is None
        and mlp.activation in GELUS
        and all(_is_own(layer, Linear) and layer.bias is not None for layer in _layers(block))
        and all(_is_own(norm, LayerNorm) and norm.bias is not None for norm in norms)
    )


def _is_own(part: Any, kind: type) -> bool:
    return type(part) is kind and "forward" not in vars(part)


def _layers(block: Any) -> list[Any]:
    attention, mlp = block.attention, block.mlp
    return [attention.query, attention.key, attention.value, attention.output, mlp.up, mlp.down]


def _weight(layer: Linear) -> Any:
    if isinstance(layer.multiply, Int8Linear):
        return layer.multiply.quantized(layer.weight)
    return layer.weight.data


def _run(kernel: Callable[..., Any], block: Any, x: Tensor, mask: AttentionMask) -> Any:
    layers = _layers(block)
    weights = [_weight(layer) for layer in layers]
    biases = [layer.bias.data for layer in layers]
    norms = [(norm.weight.data, norm.bias.data, norm.eps) for norm in (block.attention_norm, block.mlp_norm)]
    table = None if mask.table is None else mask.table.data
    return kernel(
        x.data, weights, biases, norms, table, heads=block.attention.heads, offsets=mask.offsets,
        scale=block.attention.scale, approximate=GELUS[block.mlp.activation],
    )  # fmt: skip
