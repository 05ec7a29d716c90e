"""Setting up a run changes the caller's model. If the run is then refused, all of that is undone."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tinyct.autograd import Tensor
from tinyct.nn.config import Config
from tinyct.nn.module import Module, children


@contextlib.contextmanager
def restored_on_error(model: Module) -> Iterator[None]:
    """No weight is copied: until the first step, arrays are replaced and never written to."""
    saved = [(container, container.copy()) for container in _containers(model)]
    try:
        yield
    except BaseException:
        for container, contents in saved:
            if isinstance(container, list):
                container[:] = contents
            else:
                container.clear()
                container.update(contents)
        raise


def _containers(value: Any) -> Iterator[list[Any] | dict[Any, Any]]:
    """Every list and dict within a model, the attributes of its parts included."""
    if isinstance(value, Module | Tensor | Config):
        yield vars(value)
    elif isinstance(value, list | dict):
        yield value
    for _, child in children(value):
        yield from _containers(child)
