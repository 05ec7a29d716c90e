"""Transformer-XL's way through a long text (Dai et al. 2019): a chunk at a time, each with a memory.

Every layer also attends to what it read in the chunk before. That had a memory too, so each layer reaches
one chunk further back than the layer below.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import embedding
from tinyct.errors import TinyctError
from tinyct.nn.batch import Batch
from tinyct.nn.kv_cache import Mems
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer import Tokenizer


class Chunk(NamedTuple):
    states: list[Tensor]  # the embeddings, then each layer's output, all (L, C)
    text: range  # its rows that are not the template's


def read_chunks(model: Any, tokenizer: Tokenizer, chunks: list[list[int]], dtype: Any) -> Iterator[Chunk]:
    if not isinstance(model, Transformer) or not (model.config.relative or model.config.buckets):
        raise TinyctError("long=memory needs a model with relative positions, such as XLNet: take mean")
    if model.config.positions:
        raise TinyctError("long=memory needs relative positions alone, and this model has learned ones too")
    before, after = tokenizer.margins
    mems = None
    for ids in chunks:
        states = list(model.states(Batch.pack([ids]), dtype, mems=mems))
        text = range(before, len(ids) - after)
        yield Chunk(states, text)
        rows = np.array(text, np.int64)  # as in pretraining, the memory holds no special tokens
        mems = Mems(Batch.pack([np.array(ids)[rows]]), [embedding(x, ids=rows) for x in states[:-1]])
