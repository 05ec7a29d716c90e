"""Where a family's files differ from the Transformer by more than names: layers joined, or transposed."""

import re
from typing import NamedTuple

import numpy as np

Weights = dict[str, np.ndarray]
NOTHING = "(?!)"  # a pattern that no name matches


class Conversion(NamedTuple):
    joined: dict[str, list[str]] = {}  # a layer of the file -> those that it holds, one under the other
    transposed: str = NOTHING  # the names of matrices that are stored as (inputs, outputs)
    buffers: str = NOTHING  # the names of arrays that are no weights

    def read(self, stored: Weights) -> Weights:
        """Empties `stored` as it goes, so that the weights are not held twice."""
        weights: Weights = {}
        for name in [name for name in stored if not re.fullmatch(self.buffers, name)]:
            x = stored.pop(name)
            if re.fullmatch(self.transposed, name):
                x = np.ascontiguousarray(x.T)
            parts = self._parts(name)
            if parts and x.ndim:
                weights |= dict(zip(parts, np.array_split(x, len(parts))))
            else:
                weights[name] = x
        return weights

    def written(self, weights: Weights) -> Weights:
        whole = {f".{part}.": f".{layer}." for layer, parts in self.joined.items() for part in parts}
        stored = {}
        for name, x in weights.items():
            if part := next((part for part in whole if part in name), None):
                name = name.replace(part, whole[part])
                if name in stored:
                    continue
                x = np.concatenate([weights[each] for each in self._parts(name)])
            stored[name] = x.T if re.fullmatch(self.transposed, name) else x
        return stored

    def _parts(self, name: str) -> list[str]:
        """The names of the arrays that a stored one holds, if it holds several."""
        for layer, parts in self.joined.items():
            if f".{layer}." in name:
                return [name.replace(f".{layer}.", f".{part}.") for part in parts]
        return []
