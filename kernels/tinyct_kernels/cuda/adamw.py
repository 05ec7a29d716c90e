"""AdamW with clipping, in three launches for a whole model. The norm never leaves the device."""

import struct

import cupy
import numpy as np

from tinyct_kernels.cuda.runtime import FLOAT32, Array, Program, blocks, dense, empty
from tinyct_kernels.cuda.segments import sum_rows

CHUNK = 1 << 14
PROGRAM = Program("adamw.cu", real="float", PACK=1, CHUNK=CHUNK)
PARAMETER = struct.Struct("6qd")  # as adamw.cu declares it


def adamw(
    parameters: list[tuple[Array, Array, Array, Array, float]],
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    max_norm: float,
) -> Array:
    entries, chunks = [], 0
    for *arrays, decay in parameters:
        shape, size = arrays[0].shape, arrays[0].size
        arrays[1] = dense(arrays[1])  # if that is a copy, `entries` keeps it alive until the launch
        for x in arrays:
            if x.dtype != FLOAT32 or x.shape != shape or not x.flags.c_contiguous:
                return None
        entries.append((arrays, size, chunks, 1 - lr * decay))
        chunks += blocks(size, CHUNK)
    if not chunks:
        return None
    packed = b"".join([PARAMETER.pack(*[x.data.ptr for x in arrays], *rest) for arrays, *rest in entries])
    settings = max_norm, 1 - beta1, 1 - beta2, lr / (1 - beta1**step), 1 / (1 - beta2**step), eps
    header = np.int64(len(entries)).tobytes() + np.array(settings, np.float32).tobytes()
    return run(cupy.asarray(np.frombuffer(header + packed, np.int64)), chunks)


def run(table: Array, chunks: int) -> Array:
    """Whatever changes from step to step is in the table, on the device."""
    squares, norm = empty((chunks, 1), FLOAT32), empty((), FLOAT32)
    PROGRAM.measure(chunks, 256, squares, table)
    PROGRAM.update(chunks, 256, norm, sum_rows(squares), table)
    return norm
