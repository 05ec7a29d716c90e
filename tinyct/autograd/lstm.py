"""The LSTM (Hochreiter and Schmidhuber 1997), with its output projected (Sak et al. 2014).

    i, f, g, o = x + W h;   c' = sigmoid(f) c + sigmoid(i) tanh(g);   h' = P (sigmoid(o) tanh(c'))

Shapes: T tokens of packed sequences, H cells, and outputs P wide.
"""

from itertools import pairwise

import numpy as np

from tinyct.autograd.tensor import Tensor, record
from tinyct.backend import Array, array_module


def lstm(x: Tensor, weight: Tensor, projection: Tensor, /, *, offsets: np.ndarray, reverse: bool) -> Tensor:
    """(T, P) from x (T, 4H), the input's share of the gates; weight (4H, P); and projection (P, H)."""
    xp = array_module(x.data)
    T = len(x)
    P, H = projection.shape
    by_time, steps = _time_major(offsets, reverse)
    order = xp.asarray(by_time)
    inverse = xp.asarray(np.argsort(by_time))
    # sigmoid(z) = tanh(z / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    half = xp.asarray(np.repeat([0.5, 0.5, 1, 0.5], H), dtype=x.dtype)

    # The backward pass needs these of every step.
    gates = x.data[order]  # (T, 4H)
    h_before = xp.zeros((T, P), x.dtype)
    c_before = xp.zeros((T, H), x.dtype)
    tanh_c = xp.zeros((T, H), x.dtype)

    y = xp.zeros((T, P), x.dtype)
    h = h_before[steps[0]]  # the state starts at zero
    c = c_before[steps[0]]
    for now in steps:
        running = now.stop - now.start  # how many sequences have not ended
        h_before[now] = h[:running]
        c_before[now] = c[:running]
        z = gates[now] + h_before[now] @ weight.data.T  # (running, 4H)
        gates[now] = xp.tanh(z * half) * half + (1 - half)
        i, f, g, o = xp.split(gates[now], 4, axis=1)
        c = f * c_before[now] + i * g  # (running, H)
        tanh_c[now] = xp.tanh(c)
        h = (o * tanh_c[now]) @ projection.data.T  # (running, P)
        y[now] = h

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dh = dy[order]  # (T, P)
        dgates = xp.empty(gates.shape, x.dtype)  # before their sigmoid or tanh
        dh_after = dh[:0]  # what the next step sends back: at first, no rows
        dc_after = tanh_c[:0]
        for now in reversed(steps):
            i, f, g, o = xp.split(gates[now], 4, axis=1)
            s = tanh_c[now]
            dh[now][: len(dh_after)] += dh_after
            dcells = dh[now] @ projection.data  # (running, H), the gradient of o * tanh(c)
            dc = dcells * o * (1 - s * s)
            dc[: len(dc_after)] += dc_after
            di, df, dg, do = xp.split(dgates[now], 4, axis=1)  # views, to be filled
            di[:] = dc * g * i * (1 - i)
            df[:] = dc * c_before[now] * f * (1 - f)
            dg[:] = dc * i * (1 - g * g)
            do[:] = dcells * s * o * (1 - o)
            dh_after = dgates[now] @ weight.data
            dc_after = dc * f
        dweight = dgates.T @ h_before  # (4H, P)
        dprojection = dh.T @ (gates[:, 3 * H :] * tanh_c)  # (P, H)
        return dgates[inverse], dweight, dprojection

    return record(y[inverse], (x, weight, projection), backward)


def _time_major(offsets: np.ndarray, reverse: bool) -> tuple[np.ndarray, list[slice]]:
    """(T,): the tokens in the order of time. And each time step's slice of that order.

    Within a step the longest sequence comes first, so those that are still running are always the first rows.
    """
    lengths = np.diff(offsets)
    longest_first = np.argsort(-lengths, kind="stable")
    running = np.arange(lengths.max())[:, None] < lengths[longest_first]  # (steps, N)
    times, columns = np.nonzero(running)
    sequences = longest_first[columns]
    order = offsets[sequences + 1] - 1 - times if reverse else offsets[sequences] + times
    ends = np.bincount(times).cumsum().tolist()
    return order, [slice(start, end) for start, end in pairwise([0, *ends])]
