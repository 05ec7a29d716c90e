"""The LSTM (Hochreiter and Schmidhuber 1997), with its output projected (Sak et al. 2014).

    i, f, g, o = x + W h;   c' = sigmoid(f) c + sigmoid(i) tanh(g);   h' = P (sigmoid(o) tanh(c'))

Shapes: T tokens of packed sequences, H cells, and outputs P wide.
"""

import itertools

import numpy as np

from tinyct.autograd.tensor import Tensor, record
from tinyct.backend import Array, array_module


def lstm(x: Tensor, weight: Tensor, projection: Tensor, /, *, offsets: np.ndarray, reverse: bool) -> Tensor:
    """(T, P) from x (T, 4H), the input's share of the gates; weight (4H, P); and projection (P, H)."""
    xp, (P, H), lengths = array_module(x.data), projection.shape, np.diff(offsets)
    # Rows go by time, and within a time the longest sequence first: those still running are always the first.
    longest_first = np.argsort(-lengths, kind="stable")
    times, running = np.nonzero(np.arange(lengths.max())[:, None] < lengths[longest_first])
    sequence = longest_first[running]
    order = offsets[sequence + 1] - 1 - times if reverse else offsets[sequence] + times
    order, back = xp.asarray(order), xp.asarray(np.argsort(order))
    steps = [*itertools.starmap(slice, itertools.pairwise([0, *np.bincount(times).cumsum().tolist()]))]
    # sigmoid(z) = tanh(z / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    half = xp.asarray(np.repeat([0.5, 0.5, 1, 0.5], H), dtype=x.dtype)

    gates = x.data[order]  # (T, 4H)
    h_before, y = xp.zeros((2, len(x), P), x.dtype)
    c_before, squashed = xp.zeros((2, len(x), H), x.dtype)
    h, c = h_before[steps[0]], c_before[steps[0]]
    for now in steps:
        h_before[now], c_before[now] = h[: now.stop - now.start], c[: now.stop - now.start]
        gates[now] = xp.tanh((gates[now] + h_before[now] @ weight.data.T) * half) * half + (1 - half)
        i, f, g, o = xp.split(gates[now], 4, axis=1)
        c = f * c_before[now] + i * g
        squashed[now] = xp.tanh(c)
        y[now] = h = (o * squashed[now]) @ projection.data.T

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dy, dgates = dy[order], xp.empty(gates.shape, x.dtype)
        dh, dc_after = dy[:0], squashed[:0]
        for now in reversed(steps):
            i, f, g, o = xp.split(gates[now], 4, axis=1)
            dy[now][: len(dh)] += dh
            dcells, s = dy[now] @ projection.data, squashed[now]
            dc = dcells * o * (1 - s * s)
            dc[: len(dc_after)] += dc_after
            di, df, dg, do = xp.split(dgates[now], 4, axis=1)
            di[:], df[:] = dc * g * i * (1 - i), dc * c_before[now] * f * (1 - f)
            dg[:], do[:] = dc * i * (1 - g * g), dcells * s * o * (1 - o)
            dh, dc_after = dgates[now] @ weight.data, dc * f
        return dgates[back], dgates.T @ h_before, dy.T @ (gates[:, 3 * H :] * squashed)

    return record(y[back], (x, weight, projection), backward)
