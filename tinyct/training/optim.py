"""AdamW, SGD and LARS, with gradient clipping; and the learning-rate schedule."""

import functools
import math
from collections.abc import Iterable
from typing import Any

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.backend import Array, array_module
from tinyct.errors import TinyctError

__all__ = ["LARS", "SGD", "AdamW", "linear_schedule"]


class Optimizer:
    """`no_decay` lists parameters that are not decayed. With `max_grad_norm`, gradients whose joint
    norm is greater are scaled down to it. `lr` may be changed between steps.
    """

    state: tuple[str, ...]  # the attributes that hold an array for each parameter

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        no_decay: Iterable[Tensor] = (),
        max_grad_norm: float | None = None,
    ) -> None:
        self.params = list(dict.fromkeys(params))  # a tied weight steps once
        if not self.params:
            raise TinyctError(f"{type(self).__name__} was given no parameters")
        if not (lr >= 0 and weight_decay >= 0):
            raise TinyctError(f"{type(self).__name__} needs lr >= 0 and weight_decay >= 0")
        self.lr = lr
        self.max_grad_norm = max_grad_norm
        self.steps = 0
        self.last_norm: Array = 0.0  # it is read only by the next step, so this one need not wait for a GPU
        self.no_decay = set(no_decay)
        self.decay = {p: 0.0 if p in self.no_decay else weight_decay for p in self.params}

    def zeros(self) -> dict[Tensor, Array]:
        return {p: array_module(p.data).zeros(p.shape, p.dtype) for p in self.params}

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> Array:
        """Update each parameter that has a gradient, and return the gradient norm before clipping.

        If that norm is not finite, nothing changes.
        """
        live = [p for p in self.params if p.grad is not None]
        if not live:
            raise TinyctError("no parameter has a gradient: call backward() before step()")
        if math.isfinite(self.last_norm):  # or else the last step was skipped, and this one takes its number
            self.steps += 1
        self.last_norm = self.update(live, self.max_grad_norm or math.inf)
        return self.last_norm

    def update(self, live: list[Any], max_norm: float) -> Array:
        raise NotImplementedError


class AdamW(Optimizer):
    """Adam with decoupled weight decay (Loshchilov and Hutter 2017), with PyTorch's names and defaults."""

    state = "exp_avg", "exp_avg_sq"

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        **shared: Any,
    ) -> None:
        super().__init__(params, lr, weight_decay, **shared)
        if not (eps > 0 and all(0 <= beta < 1 for beta in betas)):
            raise TinyctError("AdamW needs eps > 0 and betas from 0 to below 1")
        self.betas = betas
        self.eps = eps
        self.exp_avg = self.zeros()  # a moving average of each gradient
        self.exp_avg_sq = self.zeros()  # and of its square

    def update(self, live: list[Any], max_norm: float) -> Array:
        arguments = [(p.data, p.grad, self.exp_avg[p], self.exp_avg_sq[p], self.decay[p]) for p in live]
        settings = (self.lr, *self.betas, self.eps, self.steps, max_norm)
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
    """Step each (weight, gradient, exp_avg, exp_avg_sq, decay) in place. It is the kernel's reference."""
    xp = array_module(parameters[0][0])
    norm = xp.sqrt(sum((gradient * gradient).sum() for _, gradient, *_ in parameters))
    if not xp.isfinite(norm):
        return norm
    clip = min(1.0, max_norm / (float(norm) + 1e-6))
    for weight, gradient, exp_avg, exp_avg_sq, decay in parameters:
        gradient = gradient * clip
        exp_avg += (1 - beta1) * (gradient - exp_avg)
        exp_avg_sq += (1 - beta2) * (gradient * gradient - exp_avg_sq)
        weight *= 1 - lr * decay
        # Both averages start at zero. Dividing by 1 - beta**step takes that bias out.
        step_size = lr / (1 - beta1**step)
        weight -= step_size * exp_avg / (xp.sqrt(exp_avg_sq / (1 - beta2**step)) + eps)
    return norm


class SGD(Optimizer):
    """Gradient descent with momentum, with PyTorch's names and defaults."""

    state = ("momentum_buffer",)

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        **shared: Any,
    ) -> None:
        super().__init__(params, lr, weight_decay, **shared)
        if not 0 <= momentum < 1:
            raise TinyctError(f"momentum should be from 0 to below 1, not {momentum}")
        self.momentum = momentum
        self.momentum_buffer = self.zeros()

    def update(self, live: list[Any], max_norm: float) -> Array:
        norm = sum((p.grad * p.grad).sum() for p in live) ** 0.5
        if not math.isfinite(float(norm)):
            return norm
        clip = min(1.0, max_norm / (float(norm) + 1e-6))
        for p in live:
            gradient = p.grad * clip + self.decay[p] * p.data
            self.momentum_buffer[p] *= self.momentum
            self.momentum_buffer[p] += gradient * self.trust(p, gradient)
            p.data -= self.lr * self.momentum_buffer[p]
        return norm

    def trust(self, p: Tensor, gradient: Array) -> Array:
        return 1


class LARS(SGD):
    """SGD whose step for each weight is in proportion to that weight's own length (You et al. 2017).

    As in SimCLR, biases, norms and whatever else is not decayed take plain steps.
    """

    def __init__(self, params: Iterable[Tensor], lr: float = 0.3, momentum: float = 0.9, **shared: Any):
        super().__init__(params, lr, momentum, **shared)

    def trust(self, p: Tensor, gradient: Array) -> Array:
        if p in self.no_decay or p.data.ndim < 2:
            return 1
        xp = array_module(gradient)
        weight_norm = (p.data * p.data).sum() ** 0.5
        gradient_norm = (gradient * gradient).sum() ** 0.5
        ratio = 0.001 * weight_norm / xp.maximum(gradient_norm, 1e-30)
        return xp.where(weight_norm * gradient_norm > 0, ratio, xp.ones_like(ratio))


# The class, the learning rate at a batch of 256, and the weight decay. For AdamW, the objective sets those.
OPTIMIZERS: dict[str, tuple[Any, float, float]] = {
    "adamw": (AdamW, 0, 0),
    "sgd": (functools.partial(SGD, momentum=0.9), 0.03, 1e-4),
    "lars": (LARS, 0.3, 1e-6),
}


def linear_schedule(step: int, steps: int, warmup_steps: int = 0) -> float:
    """Return the share of the peak learning rate at a step counted from 0: warmup, then linear decay."""
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    return max(steps - step, 0) / max(steps - warmup_steps, 1)
