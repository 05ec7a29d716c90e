"""Encoding a text that is longer than the model: by a part of it, or by pooling the vectors of its chunks."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import normalize
from tinyct.models.architectures.xl_memory import vector_with_memory
from tinyct.models.pooling import Pooling
from tinyct.nn.batch import offsets_of
from tinyct.text.long_text import Shortening, check_method
from tinyct.text.tokenizer import check_text
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

WINDOW = 256  # long texts that are tokenized at a time


def stream_long_texts(
    encoder: Any,
    texts: Iterator[str],
    method: str,
    prompt: str,
    prompt_length: int,
    unit: bool,
    batch_size: int | None,
) -> Iterator[np.ndarray]:
    """Yield a TextEncoder's vectors of the texts. `method` is the `long=` of `encode`."""
    if method == "memory":
        for text in texts:
            yield vector_with_memory(encoder, prompt + check_text(text), prompt_length, unit)
        return
    with TruncatingTokenizer(encoder.tokenizer, encoder.max_seq_length) as tokenize:
        shorten = Shortening(tokenize, check_method(method, learned=False))
        chunked = ([ids for ids, _ in shorten([text], prompt)] for text in texts)
        if not shorten.pools:  # each text is one chunk
            yield from encoder.embed_sequences((ids for (ids,) in chunked), prompt_length, unit, batch_size)
            return
        unit = unit or encoder.gives_unit_vectors()
        while window := list(itertools.islice(chunked, WINDOW)):
            parts = encoder.embed_sequences(itertools.chain(*window), prompt_length, False, batch_size)
            chunk_vectors = Tensor(np.concatenate(list(parts)))
            vectors = Pooling((method,))([chunk_vectors], offsets_of(window))
            yield (normalize(vectors) if unit else vectors).data
