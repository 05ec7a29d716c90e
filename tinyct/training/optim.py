"""AdamW with gradient clipping, and the learning-rate schedule."""

from collections.abc import Iterable

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError

__all__ = ["AdamW", "linear_schedule"]


class AdamW:
    """Adam with decoupled weight decay (Loshchilov and Hutter 2017), with PyTorch's names and defaults.

    `no_decay` lists parameters that are not decayed. With `max_grad_norm`, gradients whose joint
    length is greater are scaled down to it. `lr` may be changed between steps.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        *,
        no_decay: Iterable[Tensor] = (),
        max_grad_norm: float | None = None,
    ) -> None:
        self.params = list(dict.fromkeys(params))  # a tied weight steps once
        if not self.params:
            raise TinyctError("AdamW was given no parameters")
        if not (lr >= 0 and eps > 0 and weight_decay >= 0 and all(0 <= beta < 1 for beta in betas)):
            raise TinyctError("AdamW needs lr >= 0, eps > 0, weight_decay >= 0 and betas from 0 to below 1")
        self.lr, self.betas, self.eps, self.max_grad_norm = lr, betas, eps, max_grad_norm
        spared = set(no_decay)
        self.decay = {p: 0.0 if p in spared else weight_decay for p in self.params}
        self.mean = {p: array_module(p.data).zeros(p.shape, p.dtype) for p in self.params}
        self.square = {p: array_module(p.data).zeros(p.shape, p.dtype) for p in self.params}
        self.steps = 0

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> Array:
        """Update each parameter that has a gradient, and return the gradients' length before clipping.

        If that length is not finite, no weight changes. It stays on the device, so a GPU need not wait.
        """
        live = [p for p in self.params if p.grad is not None]
        if not live:
            raise TinyctError("no parameter has a gradient: call backward() before step()")
        self.steps += 1
        arguments = [(p.data, p.grad, self.mean[p], self.square[p], self.decay[p]) for p in live]
        settings = (self.lr, *self.betas, self.eps, self.steps, self.max_grad_norm or float("inf"))
        kernel = backend.kernel("adamw", live[0].data)
        norm = kernel(arguments, *settings) if kernel else None
        return adamw(arguments, *settings) if norm is None else norm


def adamw(
    parameters: list[tuple[Array, Array, Array, Array, float]],
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    max_norm: float,
) -> Array:
    """One step, in place, on each (weight, gradient, mean, square, decay). The twin of the kernels."""
    xp = array_module(parameters[0][0])
    norm = xp.sqrt(sum((gradient * gradient).sum() for _, gradient, *_ in parameters))
    if not xp.isfinite(norm):
        return norm
    clip = min(1.0, max_norm / (float(norm) + 1e-6))
    for weight, gradient, mean, square, decay in parameters:
        gradient = gradient * clip
        mean += (1 - beta1) * (gradient - mean)
        square += (1 - beta2) * (gradient * gradient - square)
        # Both averages start at zero. Dividing by 1 - beta**step takes that bias out.
        weight *= 1 - lr * decay
        weight -= lr / (1 - beta1**step) * mean / (xp.sqrt(square / (1 - beta2**step)) + eps)
    return norm


def linear_schedule(step: int, steps: int, warmup_steps: int = 0) -> float:
    """The share of the peak learning rate at a step counted from 0: up in a line, then down to nothing."""
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    return max(steps - step, 0) / max(steps - warmup_steps, 1)
