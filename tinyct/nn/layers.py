"""Layers: an op and the weights that it needs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, layers
from tinyct.autograd.noise import Noise
from tinyct.backend import to_host
from tinyct.nn.module import Module

Init = Callable[..., np.ndarray]  # a shape -> float32 starting values


def normal(seed: int | None = None, std: float = 0.02) -> Init:
    """Return BERT's initialiser: a normal distribution, truncated at two standard deviations."""
    rng = np.random.default_rng(seed)

    def init(*shape: int) -> np.ndarray:
        values = rng.standard_normal(shape, np.float32)
        while (far := np.abs(values) > 2).any():
            values[far] = rng.standard_normal(far.sum(), np.float32)
        return values * np.float32(std)

    return init


def meta_init(*shape: int) -> np.ndarray:
    """Return an array that takes no memory, for weights that a checkpoint is about to replace."""
    return np.broadcast_to(np.float32(0), shape)


class Linear(Module):
    multiply: Callable[..., Tensor] | None = None  # a low-precision `linear` op: see precision.py

    def __init__(self, in_features: int, out_features: int, bias: bool = True, init: Init | None = None):
        init = init or normal()
        self.weight = Tensor(init(out_features, in_features), requires_grad=True)
        self.bias = Tensor(np.zeros(out_features, np.float32), requires_grad=True) if bias else None

    def forward(self, x: Tensor, bias: bool = True) -> Tensor:
        """Return x Wᵀ + b. With `bias` false, the caller adds the bias itself."""
        multiply = self.multiply or layers.linear
        return multiply(x, self.weight, self.bias if bias else None)


class Embedding(Module):
    def __init__(self, num_embeddings: int, embedding_dim: int, init: Init | None = None):
        init = init or normal()
        self.weight = Tensor(init(num_embeddings, embedding_dim), requires_grad=True)

    def forward(self, ids: Any) -> Tensor:
        return layers.embedding(self.weight, ids=to_host(ids))


class LayerNorm(Module):
    def __init__(self, width: int, eps: float = 1e-5, bias: bool = True):
        self.weight = Tensor(np.ones(width, np.float32), requires_grad=True)
        self.bias = Tensor(np.zeros(width, np.float32), requires_grad=True) if bias else None
        self.eps = eps

    def forward(self, x: Tensor, residual: Tensor | None = None, noise: Noise | None = None) -> Tensor:
        return layers.layer_norm(x, self.weight, self.bias, residual, eps=self.eps, noise=noise)


class RMSNorm(Module):
    def __init__(self, width: int, eps: float = 1e-6, offset: float = 0.0):
        self.weight = Tensor(np.full(width, 1 - offset, np.float32), requires_grad=True)
        self.offset = offset
        self.eps = eps

    def forward(self, x: Tensor, residual: Tensor | None = None, noise: Noise | None = None) -> Tensor:
        scale = self.weight + self.offset if self.offset else self.weight
        return layers.rms_norm(drop(x, noise, residual), scale, eps=self.eps)


def drop(x: Tensor, noise: Noise | None, residual: Tensor | None = None) -> Tensor:
    """Return residual + dropout(x)."""
    return x if noise is None and residual is None else layers.dropout(x, residual, noise=noise)
