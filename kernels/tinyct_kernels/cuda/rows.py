"""Choose and launch the kernels that are written with rows.cuh."""

from typing import Any

import numpy as np

from tinyct_kernels.cuda.runtime import BFLOAT16, FLOAT32, Array, Program, blocks

WIDEST = 1 << 22  # a grid has room for no more columns


class Variants:
    """A file compiled for both precisions, each with packs of 16 bytes and of one number."""

    def __init__(self, file: str) -> None:
        self.programs = {
            (dtype, pack): Program(file, real=real, PACK=pack)
            for dtype, real in ((FLOAT32, "float"), (BFLOAT16, "bf16"))
            for pack in (16 // dtype.itemsize, 1)
        }

    def pick(self, dtype: np.dtype, width: int) -> tuple[Program, int]:
        """The program for rows of this width, and how many packs make a row."""
        pack = 16 // dtype.itemsize
        pack = 1 if width % pack else pack
        return self.programs[dtype, pack], width // pack


def served(x: Array, *parameters: Any) -> bool:
    """Whether x is rows of a precision that kernels serve, and each parameter is float32 or left out."""
    for parameter in parameters:
        if parameter is not None and (parameter.dtype != FLOAT32 or not parameter.size):
            return False
    return x.dtype in (FLOAT32, BFLOAT16) and x.size > 0 and x.ndim > 0 and x.shape[-1] <= WIDEST


def shares(rows: int) -> int:
    """How many blocks share the rows. It is the same on any GPU, and so is the order of every sum."""
    return min(blocks(rows, 8), 4096)


def sweep(rows: int, packs: int) -> tuple[tuple[int, int], int]:
    """The blocks and threads of a kernel that uses my_column and MY_ROWS."""
    threads = min(32 * blocks(packs, 32), 128)
    return (shares(rows), blocks(packs, threads)), threads
