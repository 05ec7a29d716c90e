"""A 3 x 3 convolution by Winograd's F(2x2, 3x3) (Lavin and Gray 2015): 16 multiplications in place of 36.

Each tile of 2 x 2 outputs is a linear function of 16 products. One factor of each is a linear function of the
tile's 4 x 4 inputs, and the other of the 3 x 3 taps. Summed over the channels, those are 16 matrix products.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinyct_kernels import pool
from tinyct_kernels.buffers import empty


def _both_axes(*rows: tuple[float, ...]) -> np.ndarray:
    return np.kron(rows, rows).astype(np.float32)


OF_INPUTS = _both_axes((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))  # (16, 16)
OF_TAPS = _both_axes((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))  # (16, 9)
TO_OUTPUTS = _both_axes((1, 1, 1, 0), (0, 1, -1, -1))  # (4, 16)
TILES = 256  # at a time


def is_faster(x: np.ndarray, w: np.ndarray) -> bool:
    """With few channels, or few pixels, the three linear functions cost more than they save."""
    N, H, W, _ = x.shape
    return w.shape[:2] == (3, 3) and min(w.shape[2:]) >= 128 and min(H, W) >= 4 and N * H * W >= 384


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.matmul(a, b, out=empty((*a.shape[:-1], b.shape[-1])))


def _transformed(x: np.ndarray, size: int, matrix: np.ndarray) -> np.ndarray:
    """Apply the matrix to the `size` x `size` pixels around each tile: (N, H, W, C) -> (16, tiles, C)."""
    (N, H, W, C), margin = x.shape, size // 2 - 1
    if margin or H % 2 or W % 2:
        padded = empty((N, H + H % 2 + 2 * margin, W + W % 2 + 2 * margin, C))
        padded[...] = 0
        padded[:, margin : margin + H, margin : margin + W] = x
        x = padded
    squares = sliding_window_view(x, (size, size), axis=(1, 2))[:, ::2, ::2].transpose(4, 5, 0, 1, 2, 3)
    gathered = empty(squares.shape)
    gathered[...] = squares
    return _product(matrix, gathered.reshape(size * size, -1)).reshape(16, -1, C)


def _images(x: np.ndarray, part: slice) -> Iterator[slice]:
    count = -(-4 * TILES // (x.shape[1] * x.shape[2]))
    return (slice(start, min(start + count, part.stop)) for start in range(part.start, part.stop, count))


def _of_weight(matrix: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Apply the matrix to the first axis of w, on all the threads."""
    columns = w.reshape(len(w), -1)
    y = empty((len(matrix), columns.shape[1]))
    pool.run(lambda p: np.matmul(matrix, columns[:, p], out=y[:, p]), pool.parts(columns.shape[1], y.size))
    return y.reshape(len(matrix), *w.shape[1:])


def _convolve(x: np.ndarray, factors: np.ndarray, parts: list[slice]) -> np.ndarray:
    (N, H, W, _), Out = x.shape, factors.shape[2]
    y = empty((N, H, W, Out))

    def share(part: slice) -> None:
        for some in _images(x, part):
            products = _product(_transformed(x[some], 4, OF_INPUTS), factors)  # (16, tiles, Out)
            tiles = _product(TO_OUTPUTS, products.reshape(16, -1)).reshape(
                2, 2, -1, (H + 1) // 2, (W + 1) // 2, Out
            )
            for i, j in np.ndindex(2, 2):
                y[some, i::2, j::2] = tiles[i, j, :, : (H + 1 - i) // 2, : (W + 1 - j) // 2]

    pool.run(share, parts)
    return y


def convolution(x: np.ndarray, w: np.ndarray, given: bool) -> Any:
    """The op, with a stride of 1 and a padding of 1."""
    taps = w.reshape(9, *w.shape[2:])
    parts = pool.parts(len(x), x.size * w.shape[3] / 10)

    def backward(dy: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        def share(part: slice) -> np.ndarray:
            total = None
            for some in _images(x, part):
                inputs, dproducts = (
                    _transformed(x[some], 4, OF_INPUTS),
                    _transformed(dy[some], 2, TO_OUTPUTS.T),
                )
                term = _product(inputs.swapaxes(1, 2), dproducts)  # (16, In, Out)
                total = term if total is None else np.add(total, term, out=total)
            return _product(OF_TAPS.T, np.reshape(total, (16, -1)))  # type: ignore[arg-type]

        dw = functools.reduce(np.add, pool.run(share, parts)).reshape(w.shape)
        # The input's gradient is a convolution too: with the taps reversed, and from the outputs to the
        # inputs.
        reversed_taps = np.ascontiguousarray(OF_TAPS[:, ::-1])
        return None if given else _convolve(dy, _of_weight(reversed_taps, taps).swapaxes(1, 2), parts), dw

    return _convolve(x, _of_weight(OF_TAPS, taps), parts), backward
