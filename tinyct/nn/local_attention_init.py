"""Starting weights with which each token attends to its neighbours.

From random ones, attention is even over the whole text, and a masked language model takes thousands of steps
to find that the nearest words tell most. Until then it learns only how common each token is.
"""

import numpy as np

from tinyct.autograd import Tensor
from tinyct.nn.relative import Buckets, buckets
from tinyct.nn.transformer import Transformer

POSITION_STD = 0.04  # twice a token's, so that position is most of what the first layer sees
GAIN = 0.68  # each of attention's layers scales a vector by this at first, whatever the model's width
REACH = 8  # a position bias falls by 1 for each token, up to this many


def start_local(model: Transformer) -> None:
    if model.buckets is not None:
        start_position_bias(model.buckets)
    elif model.positions is not None and not model.config.causal:
        start_positions(model, model.positions.weight)


def start_position_bias(table: Buckets) -> None:
    """Let each head of T5 prefer one distance: -1, +1, -2 and so on, or in a decoder 0, -1, -2 and so on.

    The bias is all that T5 knows of word order. Adam moves it by one learning rate a step, so from zero it
    would take thousands of steps to matter.
    """
    c = table.config
    heads = np.arange(c.heads)
    preferred = -heads if c.causal else (heads // 2 + 1) * np.where(heads % 2, 1, -1)
    distances = np.arange(-c.max_distance, c.max_distance + 1)[:, None]
    bias = np.full((c.buckets, c.heads), -REACH, np.float32)
    np.maximum.at(bias, buckets(c.buckets, c.max_distance, c.causal), -abs(distances - preferred))
    table.weight.data = bias


def start_positions(model: Transformer, table: Tensor) -> None:
    """Give near positions similar vectors, and make query and key weights equal, so those score high."""
    table.data = sinusoids(*table.shape) * np.float32(POSITION_STD * 2**0.5)
    if model.project is not None:  # or it would shrink the vectors, and with them every score
        model.project.weight.data /= np.linalg.norm(model.project.weight.data, axis=1).mean()
    for attention in dict.fromkeys(block.attention for block in model.blocks):  # layers may share one
        for layer in attention.query, attention.value, attention.output:
            weight = layer.weight.data
            weight *= GAIN / (weight.std() * weight.shape[1] ** 0.5)
        attention.key.weight.data = attention.query.weight.data.copy()


def sinusoids(count: int, width: int) -> np.ndarray:
    """Return the first Transformer's positional encoding (count, width): sines and cosines of positions."""
    column = np.arange(width)
    angles = np.arange(count)[:, None] * 10000 ** -(column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angles), np.sin(angles)).astype(np.float32)
