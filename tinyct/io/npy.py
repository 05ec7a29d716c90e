"""An .npy file written as its rows arrive, so that it can be larger than memory."""

import os
from collections.abc import Iterable

import numpy as np

from tinyct.io.atomic import write_file

HEADER_BYTES = 128  # fixed, so that the true number of rows can be written over the first header


def write_rows(path: str | os.PathLike[str], chunks: Iterable[np.ndarray], width: int) -> int:
    """Save chunks (n, width) as one float32 array, atomically, and return its number of rows."""
    rows = 0
    with write_file(path) as file:
        file.write(_header(rows, width))
        for chunk in chunks:
            if chunk.shape[1:] != (width,):
                raise ValueError(f"expected rows of width {width}, not an array of shape {chunk.shape}")
            file.write(np.ascontiguousarray(chunk, "<f4").ravel().data)
            rows += len(chunk)
        file.seek(0)
        file.write(_header(rows, width))
    return rows


def _header(rows: int, width: int) -> bytes:
    magic = b"\x93NUMPY\x01\x00"
    length = HEADER_BYTES - len(magic) - 2
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {width}), }}"
    return magic + length.to_bytes(2, "little") + text.ljust(length - 1).encode() + b"\n"
