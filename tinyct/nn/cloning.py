"""Copies of a model that share its arrays, and so take no memory until a weight is replaced."""

import copy
from typing import Any

from tinyct.autograd import Tensor
from tinyct.nn.config import Config
from tinyct.nn.module import M, Module


def clone(model: M, copy_weights: bool = False) -> M:
    """Copy a model's modules, settings and tensors. The arrays are shared, unless `copy_weights` is set."""
    cloned = _clone(model, {})
    if copy_weights:
        for tensor in cloned.named_tensors().values():
            tensor.data = tensor.data.copy()
    return cloned


def assign(target: Module, source: Module, own: dict[str, Tensor]) -> None:
    """Make `target` the same model as `source`, with the Tensor objects in `own` wherever they fit."""
    kept = {}
    for name, tensor in source.named_tensors().items():
        if name in own and own[name].shape == tensor.shape:
            own[name].data = tensor.data
            own[name].grad = None
            kept[id(tensor)] = own[name]
    vars(target).update(vars(_clone(source, kept)))


def _clone(value: Any, done: dict[int, Any]) -> Any:
    """Copy a value. `done` has the copy of each object met before, so that tied weights stay tied."""
    if id(value) in done:
        return done[id(value)]
    if isinstance(value, Module | Tensor | Config):
        done[id(value)] = cloned = copy.copy(value)
        vars(cloned).update(_clone(vars(value), done))
        return cloned
    if type(value) is dict:
        return {key: _clone(item, done) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_clone(item, done) for item in value)
    return value
