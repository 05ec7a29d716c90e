"""Binary quantisation: keep one bit of each dimension, and find candidates by their Hamming distance.

A bit says whether a value is above its dimension's mean. The bits take a 32nd of the memory of float32. They
only choose the candidates. Each of three steps is more exact than the last, and looks at fewer vectors:

    the query's bits with theirs  ->  the query's floats with their bits  ->  floats with floats
"""

import os
import weakref
from typing import NamedTuple

import numpy as np

from tinyct.io.storage.safetensors import data_offset

BLOCK = 2**15  # vectors at a time, so that the temporary arrays stay in the processor's cache
BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)  # (256, 8)


class Bits(NamedTuple):
    mean: np.ndarray  # (D,)
    words: np.ndarray  # (D / 64, N) of uint64; a vector's bits are one column

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Bits":
        mean = (vectors.sum(axis=0, dtype=np.float64) / max(len(vectors), 1)).astype(np.float32)
        blocks = [_pack(vectors[n : n + BLOCK] > mean) for n in range(0, max(len(vectors), 1), BLOCK)]
        return cls(mean, np.ascontiguousarray(np.concatenate(blocks).T))

    def agreements(self, query: np.ndarray) -> np.ndarray:
        """Return for each vector how many of its bits equal the query's: more means a smaller distance."""
        (inverse,) = ~_pack(query[None] > self.mean)
        counts = np.zeros(self.words.shape[1], np.int16)
        for start in range(0, len(counts), BLOCK):
            block = slice(start, start + BLOCK)
            for words, word in zip(self.words, inverse):
                counts[block] += _count_ones(words[block] ^ word)
        return counts

    def dot(self, direction: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the dot product of a float vector with these vectors' bits, by a table for each byte."""
        padded = np.pad(direction, (0, -len(direction) % 64)).reshape(-1, 8)
        tables = padded @ BITS_OF_BYTE.T  # (bytes, 256)
        codes = np.ascontiguousarray(self.words[:, rows].T).view(np.uint8)  # (rows, bytes)
        return np.sum([table.take(column) for table, column in zip(tables, codes.T)], axis=0)


def _pack(bits: np.ndarray) -> np.ndarray:
    return np.packbits(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64))), axis=1).view(np.uint64)


def _count_ones(words: np.ndarray) -> np.ndarray:
    if hasattr(np, "bitwise_count"):  # since NumPy 2
        return np.bitwise_count(words)
    return np.unpackbits(words.view(np.uint8)).reshape(-1, 64).sum(axis=1, dtype=np.uint8)


class VectorFile:
    """Reads a few of a file's vectors. A memory map would also keep their neighbours in memory."""

    def __init__(self, path: os.PathLike[str], width: int) -> None:
        self.start = data_offset(path, "vectors")
        self.width = width
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        size = 4 * self.width
        data = b"".join([os.pread(self.descriptor, size, self.start + size * row) for row in rows.tolist()])
        return np.frombuffer(data, "<f4").reshape(len(rows), self.width)
