"""A tensor remembers the op that made it, and `backward` runs those ops in reverse."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError

Backward = Callable[[Array], Sequence[Array | None]]  # the output's gradient -> one for each input
Op = Callable[..., "Tensor"]

_recording = contextvars.ContextVar("recording", default=True)
_clock = itertools.count()


class Tensor:
    """An array, `data`. If it `requires_grad`, `backward` adds its gradient to `grad`."""

    __array_ufunc__ = None  # so that `array * tensor` is left to the tensor

    def __init__(self, data: Any, requires_grad: bool = False) -> None:
        self.data: Array = data.data if isinstance(data, Tensor) else array_module(data).asarray(data)
        if requires_grad and "float" not in self.data.dtype.name:
            raise TinyctError(f"only floating-point tensors have gradients, and this one is {self.dtype}")
        self.requires_grad = requires_grad
        self.grad: Array | None = None
        self._inputs: Sequence[Tensor | None] = ()
        self._backward: Backward | None = None
        self._time = next(_clock)

    def backward(self, gradient: Array | None = None) -> None:
        """Send `gradient`, 1 for a loss, back to every tensor that asked for one. Frees the graph."""
        if not self.requires_grad:
            raise TinyctError("nothing to differentiate: no input requires_grad, or this ran under no_grad")
        xp = array_module(self.data)
        if gradient is None and self.data.size != 1:
            raise TinyctError(f"backward() of a tensor of shape {self.shape} needs a gradient of that shape")
        gradient = xp.ones_like(self.data) if gradient is None else xp.array(gradient, dtype=self.dtype)
        if gradient.shape != self.shape:
            raise TinyctError(f"the gradient has shape {gradient.shape}, and the tensor {self.shape}")

        # A tensor is younger than its inputs. Youngest first, each has all its gradient when its turn comes.
        queue, gradients, handed_out = [(-self._time, id(self), self)], {id(self): gradient}, set()
        while queue:
            _, _, node = heapq.heappop(queue)
            dy = gradients.pop(id(node))
            if node._backward is None:
                dy = xp.asarray(dy if node.grad is None else node.grad + dy, dtype=node.dtype)
                # Ops pass one array on to several inputs, but a .grad is its owner's to change.
                node.grad = dy.copy() if isinstance(dy.base, type(dy)) or id(dy) in handed_out else dy
                handed_out.add(id(node.grad))
                continue
            for x, dx in zip(node._inputs, node._backward(dy)):
                if x is None or dx is None or not x.requires_grad:
                    continue
                if id(x) in gradients:
                    gradients[id(x)] = gradients[id(x)] + dx
                else:
                    gradients[id(x)] = dx
                    heapq.heappush(queue, (-x._time, id(x), x))
            node._inputs, node._backward = (), _already_freed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    def item(self) -> float:
        return self.data.item()

    def detach(self) -> Tensor:
        return Tensor(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"Tensor({self.data!r}{', requires_grad=True' if self.requires_grad else ''})"

    # The rest is notation for the ops of basic.py.

    def __add__(self, other: Any) -> Tensor:
        return basic.add(self, self._lift(other))

    def __mul__(self, other: Any) -> Tensor:
        return basic.multiply(self, self._lift(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Tensor:
        return self * -1

    def __sub__(self, other: Any) -> Tensor:
        return self + -self._lift(other)

    def __rsub__(self, other: Any) -> Tensor:
        return -self + other

    def __truediv__(self, other: Any) -> Tensor:
        return basic.divide(self, self._lift(other))

    def __rtruediv__(self, other: Any) -> Tensor:
        return basic.divide(self._lift(other), self)

    def __pow__(self, exponent: float) -> Tensor:
        return basic.power(self, exponent=exponent)

    def __matmul__(self, other: Any) -> Tensor:
        return basic.matmul(self, self._lift(other))

    def __rmatmul__(self, other: Any) -> Tensor:
        return basic.matmul(self._lift(other), self)

    def __getitem__(self, key: Any) -> Tensor:
        return basic.index(self, key=key)

    def sum(self, axis: basic.Axis = None, keepdims: bool = False) -> Tensor:
        return basic.total(self, axis=axis, keepdims=keepdims)

    def mean(self, axis: basic.Axis = None, keepdims: bool = False) -> Tensor:
        total = self.sum(axis, keepdims)
        return total / (self.data.size // max(total.data.size, 1))

    def max(self, axis: basic.Axis = None, keepdims: bool = False) -> Tensor:
        return basic.maximum(self, axis=axis, keepdims=keepdims)

    def abs(self) -> Tensor:
        return basic.absolute(self)

    __abs__ = abs

    def sqrt(self) -> Tensor:
        return basic.sqrt(self)

    def exp(self) -> Tensor:
        return basic.exp(self)

    def log(self) -> Tensor:
        return basic.log(self)

    def tanh(self) -> Tensor:
        return basic.tanh(self)

    def reshape(self, *shape: Any) -> Tensor:
        return basic.reshape(self, shape=shape[0] if len(shape) == 1 else shape)

    @property
    def T(self) -> Tensor:
        return basic.transpose(self)

    def _lift(self, other: Any) -> Tensor:
        """A constant takes this tensor's device and precision, so that `x * 0.5` stays float32."""
        if isinstance(other, Tensor):
            return other
        dtype = self.dtype if "float" in self.dtype.name else None
        return Tensor(array_module(self.data).asarray(other, dtype=dtype))


def record(y: Array, inputs: Sequence[Tensor | None], backward: Backward) -> Tensor:
    """Wrap an op's result. `backward` holds arrays only, never the tensor made here, so there is no cycle."""
    out = Tensor(y)
    if _recording.get() and any(x is not None and x.requires_grad for x in inputs):
        out.requires_grad, out._inputs, out._backward = True, inputs, backward
    return out


def has_kernel(check: Callable[..., None]) -> Callable[[Op], Op]:
    """Let a kernel of the same name replace a reference op, once `check` has passed the arguments.

    The op takes its tensors by position and its settings, host arrays included, by keyword. The
    kernel takes the same with arrays for tensors, and returns (y, backward), or None to decline.
    """

    def decorate(reference: Op) -> Op:
        @functools.wraps(reference)
        def op(*inputs: Any, **settings: Any) -> Tensor:
            arrays: list[Array] = [x if x is None else x.data for x in inputs]
            check(*arrays, **settings)
            kernel = backend.kernel(reference.__name__, arrays[0])
            if kernel and (result := kernel(*arrays, **settings)):
                return record(result[0], inputs, result[1])
            # A reference op computes in float32 at least. A half-precision result is rounded once.
            y = reference(*[x if x is None else basic.widen(x) for x in inputs], **settings)
            return basic.cast(y, dtype=arrays[0].dtype) if arrays[0].itemsize == 2 and y.data.ndim > 1 else y

        return op

    return decorate


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing within this block, in this thread."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


def _already_freed(dy: Array) -> Sequence[Array]:
    raise TinyctError("backward() has already run through this graph and freed it: compute the loss again")


from tinyct.autograd import basic  # noqa: E402  (the ops need Tensor, and its notation needs the ops)
