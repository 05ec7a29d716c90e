"""Embedding copies rows out and its gradient adds rows up; pooling does the reverse."""

import functools

import cupy
import numpy as np

from tinyct_kernels.cuda.rows import Variants, served, sweep
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, blocks, dense, empty, upload
from tinyct_kernels.cuda.tape import RECORDING

VARIANTS = Variants("segments.cu")


def embedding(table: Array, /, *, ids: np.ndarray) -> Result:
    if not served(table) or not ids.size:
        return None
    y, dtype = cupy.empty((*ids.shape, table.shape[1]), table.dtype), table.dtype
    ids = ids.astype(np.min_scalar_type(len(table))).ravel()  # NumPy sorts narrow integers many times faster
    gather(y, dense(table), upload(ids, np.int32))

    def backward(dy: Array) -> tuple[Array]:
        order = ids.argsort(kind="stable")  # the uses of one id become one segment
        ordered = ids[order]
        starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
        lists = np.append(starts, len(ids)), order, ordered[starts]
        offsets, picks, places = (upload(host, np.int32) for host in lists)
        dtable = cupy.zeros(table.shape, FLOAT32)
        return (add_up(dtable, dense(dy, dtype), offsets, picks, places).astype(dtype, copy=False),)

    return y, backward


def pool(x: Array, /, *, offsets: np.ndarray, weights: np.ndarray) -> Result:
    if not served(x):
        return None
    count, factors = len(offsets) - 1, upload(weights, FLOAT32)
    y = add_up(cupy.empty((count, x.shape[1]), FLOAT32), dense(x), upload(offsets, np.int32), weights=factors)

    def backward(dy: Array) -> tuple[Array]:
        owners = upload(np.repeat(np.arange(count), np.diff(offsets)), np.int32)
        return (gather(cupy.empty(x.shape, x.dtype), dense(dy, x.dtype), owners, factors),)

    return y.astype(x.dtype, copy=False), backward


def sum_rows(x: Array) -> Array:
    """(width,) in float32: the sum of the rows of a dense x. Very many are first summed in runs."""
    width = x.shape[-1]
    rows = x.size // width
    if rows > 8192:
        return sum_rows(add_up(empty((blocks(rows, 1024), width), FLOAT32), x, runs(rows, 1024)))
    return add_up(empty((width,), FLOAT32), x, runs(rows, rows))


def runs(rows: int, length: int) -> Array:
    """Return the offsets that cut so many rows into runs of one length."""
    offsets, tape = _runs(rows, length, cupy.cuda.runtime.getDevice()), RECORDING.get()
    return offsets if tape is None else tape.constant(offsets)


@functools.lru_cache(maxsize=32)
def _runs(rows: int, length: int, gpu: int) -> Array:
    return cupy.asarray(np.array([*range(0, rows, length), rows], np.int32))


def gather(y: Array, x: Array, picks: Array, weights: Array = None) -> Array:
    width = x.shape[-1]
    program, packs = VARIANTS.pick(x.dtype, width)
    program.gather(*sweep(picks.size, packs), y, x, picks, weights, picks.size, width)
    return y


def add_up(
    y: Array, x: Array, offsets: Array, picks: Array = None, places: Array = None, weights: Array = None
) -> Array:
    width, segments = x.shape[-1], offsets.size - 1
    program, packs = VARIANTS.pick(x.dtype, width)
    # Long segments need many ranks of threads, and short ones would leave most of them idle.
    across, threads = (4, 512) if x.size // width >= 128 * segments else (32, 256)
    program.add_up(
        segments * blocks(packs, across), threads, y, places, offsets, x, picks, weights, width, across
    )
    return y
