"""Transformer-XL's way through a long text (Dai et al. 2019): a chunk at a time, each with a memory.

Every layer also attends to what it read in the chunk before. That had a memory too, so each layer reaches
one chunk further back than the layer below.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import widen
from tinyct.autograd.layers import embedding, normalize
from tinyct.errors import TinyctError
from tinyct.models.checkpoints.weights import finite_output
from tinyct.nn.batch import Batch
from tinyct.nn.kv_cache import Mems
from tinyct.nn.transformer import Transformer
from tinyct.text.long_text import Shortening
from tinyct.text.tokenizer.truncation import TruncatingTokenizer


class Chunk(NamedTuple):
    states: list[Tensor]  # the embeddings, then each layer's output, all (L, C)
    text: range  # the rows that are not special tokens


def read_chunks(encoder: Any, text: str) -> Iterator[Chunk]:
    """Run a TextEncoder on each chunk of the text in turn."""
    model = encoder.transformer
    if not isinstance(model, Transformer) or not (model.config.relative or model.config.buckets):
        raise TinyctError("long=memory needs a model with relative positions, such as XLNet: take mean")
    if model.config.positions:
        raise TinyctError("long=memory needs relative positions alone, and this model has learned ones too")
    with TruncatingTokenizer(encoder.tokenizer, encoder.max_seq_length) as tokenize:
        chunks = Shortening(tokenize, "memory")([text])
    before, after = encoder.tokenizer.special_token_counts
    mems = None
    for ids, _ in chunks:
        states = list(model.states(Batch.pack([ids]), encoder.dtype, mems=mems))
        text_rows = range(before, len(ids) - after)
        yield Chunk(states, text_rows)
        rows = np.array(text_rows, np.int64)  # as in pretraining, the memory holds no special tokens
        mems = Mems(Batch.pack([np.array(ids)[rows]]), [embedding(x, ids=rows) for x in states[:-1]])


def vector_with_memory(encoder: Any, text: str, prompt_length: int, unit: bool) -> np.ndarray:
    """Return the mean (1, D) of the chunks' vectors."""
    vectors: list[Tensor] = []
    with encoder.inference():
        for states, _ in read_chunks(encoder, text):
            offsets = np.array([0, len(states[0])])
            vectors.append(encoder.project(encoder.pooling(states, offsets, prompt_length)))
            prompt_length = 0  # only the first chunk has the prompt
        mean = sum(vectors[1:], vectors[0]) / len(vectors)
        if unit or encoder.gives_unit_vectors():
            mean = normalize(mean)
        return finite_output(mean.data)


def tokens_with_memory(encoder: Any, text: str) -> np.ndarray:
    """Return the states (L, C) of the whole text, with the special tokens around it once."""
    parts: list[np.ndarray] = []
    with encoder.inference():
        for states, rows in read_chunks(encoder, text):
            x = finite_output(widen(states[-1]).data)
            parts.append(x[rows.start if parts else 0 : rows.stop])
    return np.concatenate([*parts, x[rows.stop :]])
