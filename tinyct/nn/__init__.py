"""Modules, layers and the Transformer, and the ops that have no weights."""

from tinyct.autograd.basic import concatenate, logsumexp, relu, sigmoid, softmax, softplus
from tinyct.autograd.layers import cross_entropy, gelu, normalize
from tinyct.nn.layers import Embedding, LayerNorm, Linear, normal
from tinyct.nn.module import Module

__all__ = [
    "Embedding",
    "LayerNorm",
    "Linear",
    "Module",
    "concatenate",
    "cross_entropy",
    "gelu",
    "logsumexp",
    "normal",
    "normalize",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
]
