"""The layers that fuse entities into a Transformer's tokens, and the entities' vectors (Zhang et al. 2019).

In half of the layers the entities e attend to each other, and meet their tokens w in the MLP:

    h = GELU(W_t w + W_e e + b);   w' = LN(w + U_t h);   e' = LN(e + U_e h)

With e = 0 that is BERT's own MLP, so on a text with no entities the model is a plain one. The MLP comes after
attention, so the last layer is a plain one too: only its attention can carry what the layer before it has
fused.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, widen
from tinyct.autograd.layers import ACTIVATIONS, embedding, sum_by
from tinyct.backend import device_of, to_device
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.nn.attention import Attention, AttentionMask
from tinyct.nn.batch import Batch, join, offsets_of
from tinyct.nn.block import Block, rescaled
from tinyct.nn.config import Config
from tinyct.nn.dropouts import Dropouts
from tinyct.nn.layers import Init, LayerNorm, Linear, drop
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer
from tinyct.text.pretraining.annotations import BEGINS

FILE = "entities.safetensors"
HEADS = 4


class GivenEntities(NamedTuple):
    """The entities of one sequence, on the host."""

    rows: np.ndarray  # of the tokens that are given an entity
    entities: np.ndarray  # rows of the table
    candidates: np.ndarray | None = None  # in training, the whole batch's, however it is split


class Mentions(NamedTuple):
    """The M tokens of a packed batch that are given an entity."""

    rows: np.ndarray  # (M,) those tokens
    mask: AttentionMask  # an entity attends to those of its own sequence


class Fusion(Module):
    """The entities' half of a layer. The tokens' half is a plain Block, whose parts it calls."""

    def __init__(self, width: int, intermediate_size: int, init: Init):
        shape = Config(0, width, heads=HEADS, head_size=math.ceil(width / HEADS))
        self.attention = Attention(shape, init)
        self.attention_norm = LayerNorm(width)
        self.up = Linear(width, intermediate_size, bias=False, init=init)  # W_e
        # Raise its spread from 0.02 to 1 / sqrt(E), or e is lost beside w.
        self.up.weight.data = self.up.weight.data * np.float32(50 / width**0.5)
        self.down = Linear(intermediate_size, width, init=init)  # U_e
        self.mlp_norm = LayerNorm(width)

    def forward(
        self, block: Block, w: Tensor, mask: AttentionMask, dropouts: Dropouts, e: Tensor, mentions: Mentions
    ) -> tuple[Tensor, Tensor]:
        """Return w' and e' for the tokens w (T, C) and the entities e (M, E)."""
        x = block.pre(block.attention_norm, w)
        x = block.attention(x, x, mask, dropouts.attention_probs)
        x = rescaled(x, block.attention_output_norm, block.attention_scale)
        w = block.add(block.attention_norm, w, x, dropouts.attention_output)
        e = self.attention_norm(self.attention(e, e, mentions.mask), residual=e)

        mlp = block.mlp
        activated = mlp.up if mlp.gate is None else mlp.gate  # W_t
        from_entities = cast(sum_by(self.up(e), ids=mentions.rows, count=len(w)), dtype=w.dtype)  # (T, F)
        x = block.pre(block.mlp_norm, w)
        h = ACTIVATIONS[mlp.activation](activated(x, bias=False) + from_entities, activated.bias)
        if mlp.gate is not None:
            h = h * mlp.up(x)
        h = drop(h, dropouts.mlp_hidden)

        x = rescaled(mlp.down(h), block.mlp_output_norm, block.mlp_scale)
        w = block.add(block.mlp_norm, w, x, dropouts.mlp_output)
        e = self.mlp_norm(self.down(widen(embedding(h, ids=mentions.rows))), residual=e)
        return w, e


class Entities(Module):
    def __init__(self, c: Config, init: Init, width: int, plain_last_layer: bool = False):
        """A model that was saved without `plain_last_layer` fuses in its upper half, up to the last layer."""
        check_count("width", width, 1)
        self.first_layer = max(c.layers // 2 - bool(plain_last_layer), 0)
        self.fusions = [Fusion(width, c.intermediate_size, init) for _ in range(c.layers // 2, c.layers)]
        self.options: dict[str, Any] = {"width": width, "plain_last_layer": plain_last_layer}
        # The table is frozen, may be large, and stays on the host.
        self.names = np.zeros(0, np.uint64)  # their hashes, sorted
        self.vectors = np.zeros((0, width), np.float32)

    def find(self, tokens: np.ndarray) -> GivenEntities:
        """Return the mentions, among annotated tokens, of the entities that have a vector."""
        rows = np.flatnonzero(tokens["entity"] == BEGINS)
        names = tokens["name"][rows]
        entities = self.names.searchsorted(names).clip(max=len(self.names) - 1)
        known = self.names[entities] == names
        return GivenEntities(rows[known], entities[known])

    def look_up(self, entities: np.ndarray) -> Tensor:
        weight = self.fusions[0].up.weight
        return Tensor(to_device(self.vectors[entities].astype(weight.dtype), device_of(weight.data)))

    def states(
        self, model: Transformer, tokens: Batch, given: Sequence[GivenEntities], dtype: Any
    ) -> Iterator[Tensor]:
        """Yield the states as `Transformer.states` does, with a Fusion in the layers that have one."""
        rows = [offset + each.rows for each, offset in zip(given, tokens.offsets)]
        mentions = Mentions(join(rows), AttentionMask(offsets_of(rows)))
        e = self.look_up(join([each.entities for each in given]))  # (M, E)

        tokens = model.with_causal_mask(tokens)
        w = model.embed(tokens, dtype)  # (T, C)
        fusions = dict(enumerate(self.fusions, self.first_layer))
        for n, (block, mask) in enumerate(zip(model.layers(), model.masks(tokens, tokens))):
            yield w
            dropouts = Dropouts.at(n + 1, model.config, tokens.keys)
            if n not in fusions or len(e) == 0:
                w = block(w, mask, dropouts)
            else:
                w, e = fusions[n](block, w, mask, dropouts, e, mentions)
        yield model.apply_final_norm(w, tokens)

    def write_table(self, directory: Path) -> None:
        write_safetensors(directory / FILE, {"names": self.names.view(np.int64), "vectors": self.vectors})

    def read_table(self, folder: Folder) -> None:
        path = folder.find(FILE)
        if path is None:
            raise TinyctError(f"{folder.name} has no {FILE}, which holds its entities' vectors")
        arrays, _ = read_safetensors(path)
        names = arrays.get("names", np.zeros(0))
        vectors = arrays.get("vectors", np.zeros(0))
        width = self.options["width"]
        has_names = names.dtype == np.int64 and names.ndim == 1 and len(names) > 0
        if not has_names or vectors.shape != (len(names), width):
            raise TinyctError(f"{path} should hold names, and a vector of {width} values for each")
        self.names = names.view(np.uint64)
        self.vectors = vectors
