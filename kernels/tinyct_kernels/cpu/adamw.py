"""AdamW in two passes over the parameters: one for the gradients' length, one for the update."""

import math
from typing import Any

import numpy as np

from tinyct_kernels import pool
from tinyct_kernels.cpu.jit import F, Float, OutVector, Vector, dot, kernel, serves

CHUNK = 1 << 18  # elements in one piece of work
TINY = F(1e-30)  # the averages of an unused row decay for ever, and subnormal numbers are slow


@kernel
def _squared_length(gradient: Vector) -> Any:
    return dot(gradient, gradient)


@kernel
def _update(
    weight: OutVector, gradient: Vector, mean: OutVector, square: OutVector, keep: Float,
    clip: Float, rate1: Float, rate2: Float, step_size: Float, unbias: Float, eps: Float,
) -> None:  # fmt: skip
    for n in range(len(weight)):
        g = gradient[n] * clip
        m = mean[n] + rate1 * (g - mean[n])
        v = square[n] + rate2 * (g * g - square[n])
        mean[n], square[n] = F(0) if abs(m) < TINY else m, F(0) if v < TINY else v
        weight[n] = weight[n] * keep - step_size * m / (np.sqrt(v * unbias) + eps)


def adamw(
    parameters: list[Any], lr: float, beta1: float, beta2: float, eps: float, step: int, max_norm: float
) -> Any:
    chunks = []
    for weight, gradient, mean, square, decay in parameters:
        arrays = weight, np.ascontiguousarray(gradient), mean, square
        if not serves(*arrays) or not all(x.flags.c_contiguous and x.size == weight.size for x in arrays):
            return None
        for start in range(0, weight.size, CHUNK):
            chunks.append([*(x.reshape(-1)[start : start + CHUNK] for x in arrays), 1 - lr * decay])

    norm = math.sqrt(sum(pool.run(lambda chunk: _squared_length(chunk[1]), chunks)))
    if math.isfinite(norm):
        clip = min(1.0, max_norm / (norm + 1e-6))
        settings = clip, 1 - beta1, 1 - beta2, lr / (1 - beta1**step), 1 / (1 - beta2**step), eps
        pool.run(lambda chunk: _update(*chunk, *settings), chunks)
    return F(norm)
