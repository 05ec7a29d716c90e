"""A module is a tree of named tensors with a `forward`."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.backend import Array
from tinyct.errors import TinyctError

M = TypeVar("M", bound="Module")


class Module:
    """Tensors and modules kept as attributes, or in lists and dicts there, belong to the module.

    A call stores nothing on it, and there is no training mode: dropout happens when a batch brings keys.
    """

    forward: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def named_tensors(self) -> dict[str, Tensor]:
        """Return every tensor, trained or not. A tied one appears once, under its first name."""
        first: dict[Tensor, str] = {}
        for name, tensor in walk(self):
            first.setdefault(tensor, name)
        return {name: tensor for tensor, name in first.items()}

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        return [(name, tensor) for name, tensor in self.named_tensors().items() if tensor.requires_grad]

    def parameters(self) -> list[Tensor]:
        return [tensor for _, tensor in self.named_parameters()]

    def state_dict(self) -> dict[str, Array]:
        return {name: tensor.data for name, tensor in self.named_tensors().items()}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Copy in the given values: all of them, or on a wrong name or shape, none."""
        tensors = self.named_tensors()
        check_state({name: tensor.shape for name, tensor in tensors.items()}, state)
        for name, tensor in tensors.items():
            values = backend.to_device(state[name], backend.device_of(tensor.data))
            tensor.data = values.astype(tensor.dtype, order="C")

    def to(self: M, device: str) -> M:
        """Move every tensor to 'cpu' or 'cuda', in place."""
        tensors = self.named_tensors().values()
        moved = {t: backend.to_device(t.data, device) for t in tensors if backend.device_of(t.data) != device}
        for tensor in tensors:
            tensor.data = moved.get(tensor, tensor.data)
            tensor.grad = None
        return self


def check_state(shapes: Mapping[str, tuple[int, ...]], state: Mapping[str, Array], source: str = "") -> None:
    """Raise unless `state` has exactly these names, with these shapes."""
    for name, shape in shapes.items():
        if name not in state:
            raise TinyctError(f"{source}the weight {name} is missing")
        if state[name].shape != shape:
            raise TinyctError(
                f"{source}the weight {name} has shape {state[name].shape}, and should be {shape}"
            )
    for name in state:
        if name not in shapes:
            raise TinyctError(f"{source}the weight {name} has no place in this model")


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    """Return the members of a module, a dict or a list, each with its name, key or index."""
    if isinstance(value, Module):
        return vars(value).items()
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return enumerate(value)
    return ()


def walk(value: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield every tensor within a module, under each of its names."""
    if isinstance(value, Tensor):
        yield name.removeprefix("."), value
    for key, child in children(value):
        yield from walk(child, f"{name}.{key}")


def modules(value: Any, outside: Module | None = None) -> Iterator[Module]:
    """Yield every module within a module, itself included, except those reached only through `outside`."""
    if value is outside:
        return
    if isinstance(value, Module):
        yield value
    for _, child in children(value):
        yield from modules(child, outside)


def stored_values(weight: Array) -> Array:
    """Return the weight; or if it is kept in int8, its rows' scales, which are quick to read."""
    return getattr(weight, "scales", weight)


def digest(parts: Iterable[Module], samples: int | None = None) -> str:
    """Return a hash of the weights, or of about `samples` evenly spaced values of each."""
    weights = [x for part in parts for x in part.state_dict().values()]
    weights = [(x if samples is None else stored_values(x)).ravel() for x in weights]
    if samples is not None:
        weights = [x[:: max(1, len(x) // samples)] for x in weights]
    joined = backend.to_host(backend.array_module(weights[0]).concatenate(weights))
    return hashlib.sha256(joined.astype("float32", copy=False).data).hexdigest()
