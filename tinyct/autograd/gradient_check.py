"""Check a gradient against central differences."""

from collections.abc import Callable, Sequence

import numpy as np

from tinyct.autograd.tensor import Tensor, no_grad
from tinyct.backend import array_module
from tinyct.errors import TinyctError


def gradcheck(
    function: Callable[..., Tensor],
    inputs: Tensor | Sequence[Tensor],
    *,
    eps: float = 1e-6,
    atol: float = 1e-6,
    rtol: float = 1e-5,
    directions: int = 3,
    seed: int = 0,
) -> bool:
    """Return True if the gradients of `function(*inputs)` are right, and raise AssertionError if not.

    Each input that requires_grad is nudged along a few random directions, and the change in a random
    weighting of the output is compared with what the gradient predicts. The cost does not grow with the
    size of an input, so a whole model can be checked. Inputs must be float64, and are left as they were.
    """
    inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    checked = {n: x for n, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise TinyctError("gradcheck needs an input such as Tensor(array, requires_grad=True), in float64")
    if any(x.dtype != np.float64 for x in checked.values()):
        raise TinyctError("gradcheck needs float64 inputs: float32 is too coarse")
    rng = np.random.default_rng(seed)
    saved = [(x, x.data, x.grad) for x in checked.values()]
    try:
        for x in checked.values():
            x.grad = None
        y = function(*inputs)
        xp = array_module(y.data)
        weights = xp.asarray(rng.standard_normal(y.shape))  # sum(y * weights) serves as the loss
        if y.requires_grad:
            try:
                y.backward(weights)
            except TinyctError as error:  # such as a gradient of the wrong shape
                raise AssertionError(str(error)) from None

        for n, x in checked.items():
            start = x.data
            for _ in range(directions):
                direction = xp.asarray(rng.standard_normal(x.shape))
                ends = []
                for step in (eps, -eps):
                    x.data = xp.asarray(start + step * direction)
                    with no_grad():
                        ends.append(float((function(*inputs).data * weights).sum()))
                ahead, behind = ends
                measured = (ahead - behind) / (2 * eps)
                predicted = 0.0 if x.grad is None else float((x.grad * direction).sum())
                if not abs(measured - predicted) <= atol + rtol * abs(measured):  # so that NaN fails too
                    raise AssertionError(
                        f"input {n}: the slope is {measured}, and backward gives {predicted}"
                    )
            x.data = start
    finally:
        for x, data, grad in saved:
            x.data = data
            x.grad = grad
    return True
