"""Running a model over any number of sequences with no gradient: in windows, and each window in batches."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.errors import check_count
from tinyct.models.checkpoints.weights import finite_output
from tinyct.models.encoder import Encoder
from tinyct.nn.fused import is_bfloat16, is_int8, suits_rounded_kernel
from tinyct.nn.transformer import Transformer

WINDOW = 4096  # texts tokenised at a time
LIGHT_TOKENS = 128  # a query or a few sentences: see backend.light
# Enough to fill the matrix units; on a CPU, no more than its cache.
BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}
INT8_BATCH_TOKENS = 384


def in_batches(
    encoder: Encoder,
    run: Callable[[list[Any]], Tensor],
    sequences: Iterator[Any],
    batch_size: int | None = None,
    size: Callable[[Any], int] = len,
) -> Iterator[np.ndarray]:
    """`run` gives a row for each sequence of a batch. This yields all the rows, a window at a time.

    `size` counts a sequence's tokens.
    """
    for rows, _, order in _windows(encoder, run, sequences, batch_size, size):
        yield rows[order]


def ragged_in_batches(
    encoder: Encoder,
    run: Callable[[list[Any]], Tensor],
    sequences: Iterator[Any],
    count: Callable[[Any], int],
    batch_size: int | None = None,
    size: Callable[[Any], int] = len,
) -> Iterator[np.ndarray]:
    """The same where `run` gives `count` rows for each sequence. This yields each sequence's rows."""
    for rows, distinct, order in _windows(encoder, run, sequences, batch_size, size):
        parts = np.split(rows, np.cumsum([*map(count, distinct)])[:-1])
        yield from (parts[n].copy() for n in order)


def _windows(
    encoder: Encoder,
    run: Callable[[list[Any]], Tensor],
    sequences: Iterator[Any],
    batch_size: int | None,
    size: Callable[[Any], int],
) -> Iterator[tuple[np.ndarray, list[Any], list[int]]]:
    """For each window: the rows of its distinct sequences, those sequences, and which of them each one is."""
    batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
    while window := list(itertools.islice(sequences, max(WINDOW, batch_size or 0))):
        row_of = {ids: n for n, ids in enumerate(dict.fromkeys(window))}  # equal texts, equal results
        is_light, tokens = _plan(encoder, sum(map(size, row_of)))
        batches = _batches(list(row_of), batch_size, tokens, size)
        with backend.threads(encoder.threads), backend.light(is_light), backend.reusing([]), no_grad():
            results = backend.share_out(lambda batch: run(batch).data, batches, encoder.device)
        rows = np.concatenate([*map(finite_output, results)])
        yield rows.astype(np.float32, copy=False), list(row_of), [row_of[ids] for ids in window]


def _plan(encoder: Encoder, tokens: int) -> tuple[bool, int]:
    """Whether a job of so many tokens is light, and how many of them make a batch."""
    body = getattr(encoder, "transformer", None)
    if isinstance(body, Transformer) and any(map(is_int8, body.blocks)):
        # Quantising magnifies a last bit, so the kernels must not depend on how many texts there are.
        is_fused = suits_rounded_kernel(body.config)
        return is_fused, INT8_BATCH_TOKENS if is_fused else BATCH_TOKENS["cpu"]
    if isinstance(body, Transformer) and any(map(is_bfloat16, body.blocks)):
        return suits_rounded_kernel(body.config) or tokens <= LIGHT_TOKENS, BATCH_TOKENS["cpu"]
    return encoder.device == "cpu" and tokens <= LIGHT_TOKENS, BATCH_TOKENS[encoder.device]


def _batches(
    sequences: list[Any], batch_size: int | None, tokens: int, size: Callable[[Any], int]
) -> list[list[Any]]:
    """Runs of `batch_size` sequences, or else of equal shares of about `tokens` tokens."""
    if batch_size:
        return [sequences[start : start + batch_size] for start in range(0, len(sequences), batch_size)]
    if len(sequences) == 1:
        return [sequences]
    ends = np.cumsum([*map(size, sequences)])
    count = math.ceil(ends[-1] / tokens)
    cuts = [0, *np.searchsorted(ends, np.linspace(0, ends[-1], count + 1)[1:], side="right")]
    return [sequences[start:stop] for start, stop in itertools.pairwise(cuts) if stop > start]
