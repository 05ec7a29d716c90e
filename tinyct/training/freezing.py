"""Training only the top of a model. No gradient is asked for below it, so the backward pass ends there."""

import contextlib
from collections.abc import Iterator

from tinyct.errors import TinyctError
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer


@contextlib.contextmanager
def frozen(transformer: Transformer, count: int, body: Module | None = None) -> Iterator[None]:
    """Within this block, the embeddings and the lowest `count` layers take no gradient.

    For images, the embeddings are the rest of a `body` that holds the Transformer.
    """
    layers = transformer.layers()
    if count > len(layers):
        raise TinyctError(f"freeze is at most the model's {len(layers)} layers, not {count}")
    above: list[Module | None] = [*layers[count:], transformer.final_norm]
    trained = {p for part in above if part is not None for p in part.parameters()}
    if any(p in trained for layer in layers[:count] for p in layer.parameters()):
        raise TinyctError(f"this model's layers share weights, so the lowest {count} cannot be frozen alone")
    below = [p for p in (body or transformer).parameters() if p not in trained]
    for p in below:
        p.requires_grad = False
    try:
        yield
    finally:
        for p in below:
            p.requires_grad = True
