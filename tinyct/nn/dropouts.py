"""Where in a block there is dropout. Each such site has a number, from which its masks follow."""

from typing import NamedTuple

import numpy as np

from tinyct.autograd.noise import Noise
from tinyct.nn.config import Config

SITES_PER_LAYER = 16
EMBEDDING_SITE = 0  # these three are numbers of layer 0, which is no block
HEAD_SITE = 8
VECTOR_SITE = 12  # after pooling


class Dropouts(NamedTuple):
    """The noise at each site, or None. The order numbers the sites, so a resumed run relies on it."""

    attention_probs: Noise | None = None
    attention_output: Noise | None = None
    mlp_output: Noise | None = None
    mlp_hidden: Noise | None = None
    final: Noise | None = None  # on the last layer's output
    cross_probs: Noise | None = None
    cross_output: Noise | None = None

    @classmethod
    def at(cls, layer: int, config: Config, keys: np.ndarray | None) -> "Dropouts":
        """Return the noise of a layer, counted from 1. A block that serves as two layers draws two masks."""
        if keys is None:
            return cls()
        rates = dict.fromkeys(config.sites, config.dropout)
        rates["attention_probs"] = rates["cross_probs"] = config.attention_dropout
        rates["cross_output"] = rates.get("attention_output", 0)
        first = SITES_PER_LAYER * layer
        return cls(*(Noise.at(keys, first + n, rates.get(site, 0)) for n, site in enumerate(cls._fields)))
