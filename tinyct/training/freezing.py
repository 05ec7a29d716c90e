"""Training only the top of a model. No gradient is asked for below it, so the backward pass ends there."""

from tinyct.errors import TinyctError
from tinyct.nn.module import Module, modules
from tinyct.nn.transformer import Transformer


def freeze(body: Module, count: int) -> None:
    """Take the embeddings and the lowest `count` layers of the Transformer in `body` out of training."""
    transformer = next((part for part in modules(body) if isinstance(part, Transformer)), None)
    if transformer is None:
        raise TinyctError("freeze counts a Transformer's layers, and this model has no Transformer")
    layers = transformer.layers()
    if count > len(layers):
        raise TinyctError(f"freeze is at most the model's {len(layers)} layers, not {count}")
    above: list[Module | None] = [*layers[count:], transformer.final_norm]
    trained = {p for part in above if part is not None for p in part.parameters()}
    if any(p in trained for layer in layers[:count] for p in layer.parameters()):
        raise TinyctError(f"this model's layers share weights, so the lowest {count} cannot be frozen alone")
    for p in body.parameters():
        p.requires_grad = p in trained
