"""A tensor remembers the op that made it, and `backward` runs those ops in reverse."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import heapq
import itertools
import math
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

    def __init__(self, data: Operand, requires_grad: bool = False) -> None:
        if isinstance(data, Tensor):
            data = data.data
        self.data: Array = data if type(data) is np.ndarray else array_module(data).asarray(data)
        if requires_grad and "float" not in self.data.dtype.name:
            raise TinyctError(f"only floating-point tensors have gradients, and this one is {self.dtype}")
        self.requires_grad = requires_grad
        self.grad: Array | None = None
        # The op that made this tensor. A leaf, such as a weight, has none.
        self._inputs: Sequence[Tensor | None] = ()
        self._backward: Backward | None = None
        self._time = next(_clock)  # when it was made

    def backward(self, gradient: Array | None = None) -> None:
        """Send `gradient`, 1 for a loss, back to every tensor that asked for one. Frees the graph."""
        if not self.requires_grad:
            raise TinyctError("nothing to differentiate: no input requires_grad, or this ran under no_grad")
        gradients = {id(self): self._first_gradient(gradient)}  # the sum so far, for each tensor in the queue
        handed_out: set[int] = set()

        # A tensor is younger than its inputs. Youngest first, each has all its gradient when its turn comes.
        queue = [(-self._time, id(self), self)]
        while queue:
            _, _, node = heapq.heappop(queue)
            dy = gradients.pop(id(node))
            if node._backward is None:  # a leaf
                node._add_to_grad(dy, handed_out)
                continue
            for x, dx in zip(node._inputs, node._backward(dy)):  # the chain rule
                if x is None or dx is None or not x.requires_grad:
                    continue
                _check_gradient(dx, x)
                if id(x) in gradients:  # x was used more than once
                    gradients[id(x)] = gradients[id(x)] + dx
                else:
                    gradients[id(x)] = dx
                    heapq.heappush(queue, (-x._time, id(x), x))
            node._inputs = ()
            node._backward = _already_freed

    def _first_gradient(self, gradient: Array | None) -> Array:
        """Where the backward pass starts: d loss / d loss = 1, or a copy of what the caller gave."""
        xp = array_module(self.data)
        if gradient is None:
            if self.data.size != 1:
                raise TinyctError(
                    f"backward() of a tensor of shape {self.shape} needs a gradient of that shape"
                )
            return xp.ones_like(self.data)
        dy = xp.array(gradient, dtype=self.dtype)
        if dy.shape != self.shape:
            raise TinyctError(f"the gradient has shape {dy.shape}, and the tensor {self.shape}")
        return dy

    def _add_to_grad(self, dy: Array, handed_out: set[int]) -> None:
        """Ops pass one array, or views of it, to several inputs. But a .grad is its owner's to change."""
        if self.grad is not None:
            dy = self.grad + dy
        dy = array_module(self.data).asarray(dy, dtype=self.dtype)
        is_view = isinstance(dy.base, type(dy))
        if is_view or id(dy) in handed_out:
            dy = dy.copy()
        handed_out.add(id(dy))
        self.grad = dy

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
        if self.requires_grad:
            return f"Tensor({self.data!r}, requires_grad=True)"
        return f"Tensor({self.data!r})"

    # The rest is notation for the ops of basic.py.

    def __add__(self, other: Operand) -> Tensor:
        return basic.add(self, self._lift(other))

    def __mul__(self, other: Operand) -> Tensor:
        return basic.multiply(self, self._lift(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Tensor:
        return self * -1

    def __sub__(self, other: Operand) -> Tensor:
        return self + -self._lift(other)

    def __rsub__(self, other: Operand) -> Tensor:
        return -self + other

    def __truediv__(self, other: Operand) -> Tensor:
        return basic.divide(self, self._lift(other))

    def __rtruediv__(self, other: Operand) -> Tensor:
        return basic.divide(self._lift(other), self)

    def __pow__(self, exponent: float) -> Tensor:
        return basic.power(self, exponent=exponent)

    def __rpow__(self, base: float) -> Tensor:
        return (self * math.log(base)).exp()

    def __matmul__(self, other: Operand) -> Tensor:
        return basic.matmul(self, self._lift(other))

    def __rmatmul__(self, other: Operand) -> Tensor:
        return basic.matmul(self._lift(other), self)

    def __getitem__(self, key: Any) -> Tensor:
        return basic.index(self, key=key)

    def sum(self, axis: basic.Axis = None, keepdims: bool = False) -> Tensor:
        return basic.total(self, axis=axis, keepdims=keepdims)

    def mean(self, axis: basic.Axis = None, keepdims: bool = False) -> Tensor:
        total = self.sum(axis, keepdims)
        count = self.data.size // max(total.data.size, 1)  # of the terms in each sum
        return total / count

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
        """As in NumPy, `reshape(2, 3)` or `reshape((2, 3))`."""
        return basic.reshape(self, shape=shape[0] if len(shape) == 1 else shape)

    @property
    def T(self) -> Tensor:
        return basic.transpose(self)

    def _lift(self, other: Operand) -> Tensor:
        """A constant takes this tensor's device and precision, so that `x * 0.5` stays float32."""
        if isinstance(other, Tensor):
            return other
        dtype = self.dtype if "float" in self.dtype.name else None
        return Tensor(array_module(self.data).asarray(other, dtype=dtype))


Operand = Tensor | Array | float


def record(y: Array, inputs: Sequence[Tensor | None], backward: Backward) -> Tensor:
    """Wrap an op's result. `backward` holds arrays only, never the tensor made here, so there is no cycle."""
    if isinstance(inputs, Tensor):
        raise TinyctError("record takes a tuple of the op's inputs, such as (x,)")
    out = Tensor(y)
    if _recording.get() and any(x is not None and x.requires_grad for x in inputs):
        out.requires_grad = True
        out._inputs = inputs
        out._backward = backward
    return out


def has_kernel(check: Callable[..., None]) -> Callable[[Op], Op]:
    """Let a kernel of the same name replace a reference op, once `check` has passed the arguments.

    The op takes its tensors by position and its settings, host arrays included, by keyword. The
    kernel takes the same with arrays for tensors, and returns (y, backward), or None to decline.
    """

    def decorate(reference: Op) -> Op:
        @functools.wraps(reference)
        def op(*inputs: Tensor | None, **settings: Any) -> Tensor:
            arrays: list[Array] = []
            for x in inputs:
                if x is not None and not isinstance(x, Tensor):
                    raise TinyctError(
                        f"{reference.__name__} takes Tensors by position, and all else by keyword"
                    )
                arrays.append(None if x is None else x.data)
            check(*arrays, **settings)

            kernel = backend.kernel(reference.__name__, arrays[0])
            result = None if kernel is None else kernel(*arrays, **settings)
            if result is not None:
                y, backward = result
                return record(y, inputs, backward)

            # A reference op computes in float32 at least. Half-precision activations are rounded once,
            # at the end; a loss, or a vector of them, stays in float32.
            widened = [None if x is None else basic.widen(x) for x in inputs]
            out = reference(*widened, **settings)
            if arrays[0].itemsize == 2 and out.data.ndim > 1:
                return basic.cast(out, dtype=arrays[0].dtype)
            return out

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


def _check_gradient(dx: Array, x: Tensor) -> None:
    """Broadcasting would hide a wrong shape, and a forgotten tuple gives one: that of a row."""
    if isinstance(dx, Tensor) or np.shape(dx) != x.shape:
        given = "a Tensor" if isinstance(dx, Tensor) else f"shape {np.shape(dx)}"
        raise TinyctError(
            f"an op's backward must return a tuple with an array for each input, such as (dx,): "
            f"for an input of shape {x.shape} it gave {given}"
        )


def _already_freed(dy: Array) -> Sequence[Array]:
    raise TinyctError("backward() has already run through this graph and freed it: compute the loss again")


from tinyct.autograd import basic  # noqa: E402  (the ops need Tensor, and its notation needs the ops)
