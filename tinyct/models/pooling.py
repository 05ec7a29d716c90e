"""From token states to one vector for each text: sentence-transformers' Pooling, and the layers after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tinyct import nn
from tinyct.autograd import Tensor, basic, layers
from tinyct.autograd.noise import Noise, fold
from tinyct.backend import array_module
from tinyct.errors import TinyctError
from tinyct.nn.batch import sequence_ids, token_positions
from tinyct.nn.dropouts import VECTOR_SITE
from tinyct.nn.layers import Linear, drop
from tinyct.nn.module import Module

# Each mode, and its flag in older folders, where several at once are joined in this order.
MODES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}

# By the name of PyTorch's class. A name from a file is only ever looked up here.
DENSE_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Identity": lambda x: x,
    "Tanh": basic.tanh,
    "ReLU": basic.relu,
    "GELU": layers.gelu,
    "Sigmoid": basic.sigmoid,
}


def activation_name(path: str, setting: str) -> str:
    """Return the key in DENSE_ACTIVATIONS for a class such as "torch.nn.modules.activation.Tanh"."""
    name = path.split(".")[-1]
    if not path.startswith("torch.nn.") or name not in DENSE_ACTIVATIONS:
        raise TinyctError(f"{setting} {path!r} is not supported")
    return name


@dataclass
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    include_prompt: bool = True
    last_layers: tuple[float, ...] = (1.0,)  # the states are the mean of these last layers', by these weights

    def __post_init__(self) -> None:
        for mode in self.modes or [None]:
            if not isinstance(mode, str) or mode not in MODES:
                raise TinyctError(f"pooling {mode!r} is not supported: take one of {', '.join(MODES)}")

    def __call__(
        self, states: Sequence[Tensor], offsets: np.ndarray, prompt_length: int | np.ndarray = 0
    ) -> Tensor:
        """Pool the states (T, C) of each layer into vectors (N, C) for each mode, side by side."""
        x, *later = map(basic.widen, states[-len(self.last_layers) :])
        if later:
            shares = np.divide(self.last_layers, sum(self.last_layers))
            x = sum((y * share for y, share in zip(later, shares[1:])), x * shares[0])
        skipped = 0 if self.include_prompt else prompt_length
        first = np.minimum(offsets[:-1] + skipped, offsets[1:] - 1)  # (N,)
        vectors = [_pool(mode, x, offsets, first) for mode in self.modes]
        return vectors[0] if len(vectors) == 1 else basic.concatenate(*vectors, axis=1)


def _pool(mode: str, x: Tensor, offsets: np.ndarray, first: np.ndarray) -> Tensor:
    """Pool (T, C) into (N, C), taking the rows of each sequence from its `first` on."""
    if mode == "cls":
        return layers.embedding(x, ids=first)
    if mode == "lasttoken":
        return layers.embedding(x, ids=offsets[1:] - 1)
    if mode == "max":
        xp = array_module(x.data)
        rows = xp.asarray(np.maximum(layers.rows_by_sequence(offsets)[0], first[:, None]))  # (N, L)
        winners = xp.take_along_axis(rows, x.data[rows].argmax(axis=1), axis=1)  # (N, C)
        return x[winners, xp.arange(x.shape[1])]

    # The rest are sums with a weight for each token.
    sequence = sequence_ids(offsets)  # (T,)
    weights = token_positions(offsets) + 1 if mode == "weightedmean" else np.ones(len(x), int)
    weights[np.arange(len(x)) < first[sequence]] = 0
    totals = np.bincount(sequence, weights)[sequence]
    if mode == "mean_sqrt_len_tokens":
        totals = np.sqrt(totals)
    return layers.pool(x, offsets=offsets, weights=weights / totals)


class Dense(Module):
    def __init__(self, linear: Linear, activation: str = "Tanh"):
        self.linear = linear
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return DENSE_ACTIVATIONS[self.activation](self.linear(x))


class Normalize(Module):
    def forward(self, x: Tensor) -> Tensor:
        return layers.normalize(x)


class LayerNorm(Module):
    def __init__(self, width: int):
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x)


class Dropout(Module):
    def __init__(self, rate: float):
        self.rate = rate

    def forward(self, x: Tensor, keys: np.ndarray | None = None) -> Tensor:
        return drop(x, Noise.at(keys, VECTOR_SITE, self.rate))


Layer = Dense | Normalize | LayerNorm | Dropout


def apply_layers(layers: list[Layer], vectors: Tensor, keys: np.ndarray | None) -> Tensor:
    """Apply the layers to pooled vectors: (N, C) -> (N, D). In training, each vector has a dropout key."""
    for n, layer in enumerate(layers):
        if isinstance(layer, Dropout) and keys is not None:
            vectors = layer(vectors, fold(keys, n))  # so that two such layers draw different masks
        else:
            vectors = layer(vectors)
    return vectors


def output_width(state_width: int, pooling: Pooling, layers: list[Layer]) -> int:
    """Return the width of the last layer's output. Raise if a layer does not fit the one before it."""
    width = state_width * len(pooling.modes)
    for layer in layers:
        if isinstance(layer, Dense):
            outputs, inputs = layer.linear.weight.shape
        elif isinstance(layer, LayerNorm):
            outputs = inputs = len(layer.norm.weight)
        else:
            continue
        if inputs != width:
            raise TinyctError(f"a {type(layer).__name__} module takes {inputs} values, and gets {width}")
        width = outputs
    return width
