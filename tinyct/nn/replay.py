"""On a GPU, a Transformer's blocks run as one op, whose launches are recorded once and then replayed.

A small batch keeps a GPU busy for less time than Python needs to launch its kernels one by one. A replay
skips the layers, the autograd and every allocation. But it has fixed shapes, so the batch is padded to the
next of a few sizes, its bucket. The padding is sequences of its own: no real token attends to it, and its
gradient is 0.

The embeddings, the pooling and the loss stay outside, since they index by the contents of the batch.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.tensor import record
from tinyct.backend import Array
from tinyct.nn.attention import AttentionMask
from tinyct.nn.batch import Batch, token_positions
from tinyct.nn.dropouts import Dropouts
from tinyct.nn.module import Module
from tinyct.nn.rotary import Rotation

MOST_TOKENS = 4096  # a recording keeps its memory, and larger batches keep the GPU busy anyway
PADDING_LENGTH = 16  # of each sequence of padding
# By the id of a model's first weight, for as long as that lives.
_replayers: dict[int, tuple[Hashable, Any]] = {}


def bucket(tokens: int) -> int:
    """Round a count of tokens up. There are eight buckets from one power of two to the next."""
    step = max(1 << tokens.bit_length() >> 4, 16)
    return -(-tokens // step) * step


def padded(batch: Batch) -> Batch:
    tokens = len(batch.ids)
    total = bucket(tokens)
    ends = np.minimum(np.arange(tokens, total, PADDING_LENGTH) + PADDING_LENGTH, total)
    offsets = np.concatenate([batch.offsets, ends])

    def extend(x: Any) -> Any:
        return None if x is None else np.concatenate([x, np.zeros((total - tokens, *x.shape[1:]), x.dtype)])

    positions = np.concatenate([batch.positions, token_positions(offsets)[tokens:]])
    ranks = None if batch.ranks is None else (extend(batch.ranks[0]), extend(batch.ranks[1]))
    keys, mask = extend(batch.keys), extend(batch.embedding_mask)
    return Batch(extend(batch.ids), offsets, positions, extend(batch.segments), keys, ranks, mask)


def replayed_forward(model: Any, batch: Batch, dtype: Any) -> Tensor | None:
    """Return a Transformer's last hidden states (T, C), or None if its plain forward pass must run."""
    c, tokens = model.config, len(batch.ids)
    if not 0 < tokens <= MOST_TOKENS or c.relative or c.longest < PADDING_LENGTH:
        return None
    found = _replayer_and_weights([model.layers(), model.final_norm])
    if found is None:
        return None
    replayer, weights = found

    batch = model.with_causal_mask(padded(batch))
    masks = model.masks(batch, batch)
    table = masks[0].table
    if masks[0].bias is not None:
        return None
    x = model.embed(batch, dtype)
    leaves = [x, table, *weights]
    has_backward = record(x.data, leaves, lambda dy: ()).requires_grad
    dropouts = [Dropouts.at(n + 1, c, batch.keys) for n in range(c.layers)]
    # Whatever the blocks read on the device, other than their weights.
    shared = [
        None if table is None else table.data,
        *(angles for mask in masks for angles in mask.rotation or ()),
    ]
    inputs = list({id(array): array for array in (x.data, *shared) if array is not None}.values())

    def blocks(buffers: Sequence[Array]) -> tuple[Array, Any]:
        buffer_of = {id(array): buffer for array, buffer in zip(inputs, buffers)}
        h = first = Tensor(buffers[0], x.requires_grad)
        own_table = None if table is None else Tensor(buffer_of[id(table.data)], table.requires_grad)
        for block, mask, noise in zip(model.layers(), masks, dropouts):
            h = block(h, _on_buffers(mask, own_table, buffer_of), noise)
        h = model.apply_final_norm(h, batch)
        if not has_backward:
            return h.data, None
        return h.data, lambda dy, add: _gradients(h, dy, [first, own_table, *weights], add)

    rates = tuple(noise and noise.rate for layer in dropouts for noise in layer)
    settings = (
        rates,
        tuple(mask.window for mask in masks),
        x.requires_grad,
        table is not None and table.requires_grad,
    )
    result = replayer(
        blocks, inputs, [weight.data for weight in weights], (batch.offsets, batch.ranks, batch.keys),
        rows=tokens, settings=settings, has_backward=has_backward,
    )  # fmt: skip
    return None if result is None else record(result[0], leaves, result[1])


def _on_buffers(mask: AttentionMask, table: Tensor | None, buffer_of: dict[int, Array]) -> AttentionMask:
    if mask.rotation is None:
        return mask._replace(table=table)
    return mask._replace(table=table, rotation=Rotation(*(buffer_of[id(angles)] for angles in mask.rotation)))


def _replayer_and_weights(parts: list[Any]) -> tuple[Any, list[Tensor]] | None:
    """Find the recordings of these layers. Any change to the layers but a weight's values drops them.

    Return None if there are no kernels, or if a layer is the user's own, whose Python a replay would skip.
    """
    weights: dict[Tensor, None] = {}
    structure: list[Hashable] = []
    while parts:
        part = parts.pop()
        if isinstance(part, Tensor):
            weights[part] = None
            structure.append((part.data.data.ptr, part.data.size, part.requires_grad))
        elif isinstance(part, Module) and type(part).__module__.startswith("tinyct.nn."):
            parts.extend(vars(part).values())
        elif isinstance(part, list):
            parts.extend(part)
        elif part is None or isinstance(part, int | float | str):
            structure.append(part)
        else:
            return None
    first = next(iter(weights)).data
    new_replayer = backend.kernel("replayer", first)
    if new_replayer is None:
        return None
    if id(first) not in _replayers:
        weakref.finalize(first, _replayers.pop, id(first), None)
    known, replayer = _replayers.get(id(first), (None, None))
    if known != tuple(structure):
        replayer = new_replayer()
        _replayers[id(first)] = tuple(structure), replayer
    return replayer, list(weights)


def _gradients(
    y: Tensor, dy: Array, leaves: Sequence[Tensor | None], add: Callable[[Array, Array], Array]
) -> list[Array]:
    """Run a backward pass that changes no `.grad`, and adds gradients with a kernel that a tape records."""
    gradients = {y: dy}
    pending = [y]
    while pending:
        node = max(pending, key=lambda tensor: tensor._time)  # reverse topological order
        pending.remove(node)
        assert node._backward is not None
        for x, dx in zip(node._inputs, node._backward(gradients.pop(node))):
            if x is None or dx is None or not x.requires_grad:
                continue
            if x not in gradients and x._backward is not None:
                pending.append(x)
            gradients[x] = add(gradients[x], dx) if x in gradients else dx
        node._inputs, node._backward = (), None  # so that the pool can use its saved arrays again
    return [gradients.get(leaf) if leaf is not None else None for leaf in leaves]
