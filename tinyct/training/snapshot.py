"""A model as it stands, parts and settings included, so that it can be put back in place later."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tinyct.autograd import Tensor
from tinyct.nn.config import Config
from tinyct.nn.module import Module, children


class Snapshot:
    def __init__(self, model: Module, copy_weights: bool = False) -> None:
        """Setting up and finishing replace arrays. Only a step writes to them, and so calls for a copy."""
        self.saved = {id(container): (container, container.copy()) for container in _containers(model)}
        if copy_weights:
            for tensor in model.named_tensors().values():
                self.saved[id(vars(tensor))] = vars(tensor), vars(tensor) | {"data": tensor.data.copy()}

    def restore(self) -> None:
        for container, contents in self.saved.values():
            if isinstance(container, list):
                container[:] = contents
            else:
                container.clear()
                container.update(contents)


@contextlib.contextmanager
def restored(model: Module) -> Iterator[None]:
    """Whatever is done to the model within this block is undone."""
    snapshot = Snapshot(model)
    try:
        yield
    finally:
        snapshot.restore()


@contextlib.contextmanager
def restored_on_error(model: Module) -> Iterator[None]:
    """Setting up a run changes the caller's model. If the run is then refused, all of that is undone."""
    snapshot = Snapshot(model)
    try:
        yield
    except BaseException:
        snapshot.restore()
        raise


def _containers(value: Any) -> Iterator[list[Any] | dict[Any, Any]]:
    """Every list and dict within a model, the attributes of its parts included."""
    if isinstance(value, Module | Tensor | Config):
        yield vars(value)
    elif isinstance(value, list | dict):
        yield value
    for _, child in children(value):
        yield from _containers(child)
