"""Starting weights with which each token attends to its neighbours.

From random ones, attention is even over the whole text, and a masked language model takes thousands of steps
to find that the nearest words tell most. Until then it learns only how common each token is.
"""

import numpy as np

from tinyct.nn.transformer import Transformer

POSITION_STD = 0.04  # twice a token's, so that position is most of what the first layer sees
SHARPNESS = 3  # multiplies the initial query and key weights


def start_local(model: Transformer) -> None:
    """Give near positions similar vectors, and make query and key weights equal, so those score high."""
    if model.positions is None or model.config.causal:
        return
    table = model.positions.weight
    table.data = sinusoids(*table.shape) * np.float32(POSITION_STD * 2**0.5)
    if model.project is not None:  # or it would shrink the vectors, and with them every score
        model.project.weight.data /= np.linalg.norm(model.project.weight.data, axis=1).mean()
    for attention in dict.fromkeys(block.attention for block in model.blocks):  # layers may share one
        attention.query.weight.data *= SHARPNESS
        attention.key.weight.data = attention.query.weight.data.copy()


def sinusoids(count: int, width: int) -> np.ndarray:
    """Return the first Transformer's positional encoding (count, width): sines and cosines of positions."""
    column = np.arange(width)
    angles = np.arange(count)[:, None] * 10000 ** -(column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angles), np.sin(angles)).astype(np.float32)
