"""Softmax cross-entropy, which reads the logits once each way and keeps no probabilities."""

import cupy
import numpy as np

from tinyct_kernels.cuda.rows import Variants, served
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, blocks, dense, upload
from tinyct_kernels.cuda.segments import sum_rows

VARIANTS = Variants("cross_entropy.cu")


def cross_entropy(logits: Array, /, *, targets: np.ndarray) -> Result:
    if not served(logits):
        return None
    rows, width = logits.shape
    program, packs = VARIANTS.pick(logits.dtype, width)
    threads = min(32 * blocks(packs, 32), 256)
    losses, softmax = cupy.empty((rows, 1), FLOAT32), cupy.empty((rows, 2), FLOAT32)
    inputs = softmax, dense(logits), upload(targets, np.int32), width
    program.forward(rows, threads, losses, *inputs)

    def backward(dy: Array) -> tuple[Array]:
        dlogits = cupy.empty(logits.shape, logits.dtype)
        program.backward(rows, threads, dlogits, dense(dy, FLOAT32), *inputs)
        return (dlogits,)

    return sum_rows(losses).reshape(()), backward
