"""GPT-2's files hold each matrix of a block transposed, and the query, key and value as one."""

import re

import numpy as np

Weights = dict[str, np.ndarray]
MATRIX = re.compile(r"h\.\d+\.(attn|mlp)\.\w+\.weight")
MASK = re.compile(r"h\.\d+\.attn\.(masked_)?bias")  # the causal mask, which is no weight
JOINED = re.compile(r"(h\.\d+\.attn\.)(c_attn|q|k|v)(\.\w+)")


def read(stored: Weights) -> Weights:
    """Empties `stored` as it goes, so that the weights are not held twice."""
    weights: Weights = {}
    for name in [name for name in stored if not MASK.fullmatch(name)]:
        x = np.ascontiguousarray(stored.pop(name).T) if MATRIX.fullmatch(name) else stored.pop(name)
        if (found := JOINED.fullmatch(name)) and x.ndim:
            weights |= {found[1] + part + found[3]: third for part, third in zip("qkv", np.array_split(x, 3))}
        else:
            weights[name] = x
    return weights


def written(weights: Weights) -> Weights:
    stored = {}
    for name, x in weights.items():
        if found := JOINED.fullmatch(name):
            name = found[1] + "c_attn" + found[3]
            x = np.concatenate([weights[found[1] + part + found[3]] for part in "qkv"])
        stored[name] = x.T if MATRIX.fullmatch(name) else x
    return stored
