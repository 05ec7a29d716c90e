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

WINDOW = 4096  # texts
# Enough to fill the matrix units. With `fast` each thread has a batch, which fits its cache; BLAS shares one.
BATCH_TOKENS = {"cpu": 384, "blas": 2048, "cuda": 32768}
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
    distinct = sorted(dict.fromkeys(window), key=size)  # NumPy attends to sequences of one length together
    row_of = {sequence: row for row, sequence in enumerate(distinct)}
    rows = run_batches(encoder, forward, distinct, batch_size, size)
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
    kind = "blas" if encoder.device == "cpu" and not backend.has_fast() else encoder.device
    batches = make_batches(sequences, batch_size, BATCH_TOKENS[kind], size)
    with encoder.inference(), backend.forward_only(encoder.device == "cpu"), backend.buffer_pool([]):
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
