"""An .npy file written as its rows arrive, so that it can be larger than memory."""

import os
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from tinyct.io.storage.atomic import write_file


def write_rows(path: str | os.PathLike[str], chunks: Iterable[np.ndarray], width: int) -> int:
    """Save chunks (n, width) as one float32 array, atomically, and return its number of rows."""
    rows = 0
    with write_file(path) as file:
        _write_header(file, rows, width)
        for chunk in chunks:
            if chunk.shape[1:] != (width,):
                raise ValueError(f"expected rows of width {width}, not an array of shape {chunk.shape}")
            file.write(np.ascontiguousarray(chunk, "<f4").ravel().data)
            rows += len(chunk)
        file.seek(0)
        _write_header(file, rows, width)  # over the first: NumPy leaves room for the count to grow
    return rows


def _write_header(file: BinaryIO, rows: int, width: int) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (rows, int(width))}
    np.lib.format.write_array_header_1_0(file, header)
