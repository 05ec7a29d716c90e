"""Running a model over any number of tokenized texts, with no gradient.

The texts are taken a window at a time, so that memory stays flat. A window is split into batches, which the
threads share. `forward` is a function of a batch, and `size` counts the tokens of one sequence.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.errors import check_count
from tinyct.models.checkpoints.weights import finite_output
from tinyct.models.encoder import Encoder
from tinyct.nn.fused import is_bfloat16, is_int8, suits_low_precision_kernel
from tinyct.nn.transformer import Transformer

WINDOW = 4096  # texts
LOW_LATENCY_TOKENS = 128  # a query or a few sentences: see backend.low_latency
BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}  # enough to fill the matrix units, and to fit a CPU's cache
INT8_BATCH_TOKENS = 384
Forward = Callable[[list[Any]], Tensor]
Size = Callable[[Any], int]


def windows(sequences: Iterator[Any], batch_size: int | None) -> Iterator[list[Any]]:
    count = WINDOW if batch_size is None else max(WINDOW, check_count("batch_size", batch_size, 1, 2**31))
    while window := list(itertools.islice(sequences, count)):
        yield window


def run_window(
    encoder: Encoder, forward: Forward, window: list[Any], batch_size: int | None, size: Size = len
) -> np.ndarray:
    """Return a row for each sequence of the window. Equal sequences are computed once."""
    row_of = {sequence: row for row, sequence in enumerate(dict.fromkeys(window))}
    rows = run_batches(encoder, forward, list(row_of), batch_size, size)
    return rows[[row_of[sequence] for sequence in window]]


def ragged_in_batches(
    encoder: Encoder,
    forward: Forward,
    sequences: Iterator[Any],
    row_count: Size,
    batch_size: int | None = None,
    size: Size = len,
) -> Iterator[np.ndarray]:
    """Yield each sequence's rows, where `forward` gives several for each, such as one for each token."""
    for window in windows(sequences, batch_size):
        distinct = list(dict.fromkeys(window))
        rows = run_batches(encoder, forward, distinct, batch_size, size)
        ends = np.cumsum([row_count(sequence) for sequence in distinct])
        rows_of = dict(zip(distinct, np.split(rows, ends[:-1])))
        for sequence in window:
            yield rows_of[sequence].copy()


def run_batches(
    encoder: Encoder, forward: Forward, sequences: list[Any], batch_size: int | None, size: Size
) -> np.ndarray:
    low_latency, batch_tokens = _choose_kernels(encoder, sum(map(size, sequences)))
    batches = make_batches(sequences, batch_size, batch_tokens, size)
    with encoder.inference(), backend.low_latency(low_latency), backend.buffer_pool([]):
        results = backend.parallel_map(lambda batch: forward(batch).data, batches, encoder.device)
    return np.concatenate([finite_output(result) for result in results]).astype(np.float32, copy=False)


def make_batches(sequences: list[Any], batch_size: int | None, tokens: int, size: Size) -> list[list[Any]]:
    """Split into batches of `batch_size` sequences, or else into equal shares of about `tokens` tokens."""
    if batch_size:
        return [sequences[start : start + batch_size] for start in range(0, len(sequences), batch_size)]
    if len(sequences) == 1:
        return [sequences]
    ends = np.cumsum([size(sequence) for sequence in sequences])
    count = math.ceil(ends[-1] / tokens)
    cuts = [0, *np.searchsorted(ends, np.linspace(0, ends[-1], count + 1)[1:], side="right")]
    return [sequences[start:stop] for start, stop in itertools.pairwise(cuts) if stop > start]


def _choose_kernels(encoder: Encoder, tokens: int) -> tuple[bool, int]:
    """Say whether a job of so many tokens takes the low-latency kernels, and how many tokens fill a batch."""
    body = encoder.body
    is_small = tokens <= LOW_LATENCY_TOKENS
    if isinstance(body, Transformer) and any(map(is_int8, body.blocks)):
        # Rounding to int8 magnifies tiny differences, so the same kernels must run for any number of texts.
        is_fused = suits_low_precision_kernel(body.config)
        return is_fused, INT8_BATCH_TOKENS if is_fused else BATCH_TOKENS["cpu"]
    if isinstance(body, Transformer) and any(map(is_bfloat16, body.blocks)):
        return suits_low_precision_kernel(body.config) or is_small, BATCH_TOKENS["cpu"]
    return encoder.device == "cpu" and is_small, BATCH_TOKENS[encoder.device]
