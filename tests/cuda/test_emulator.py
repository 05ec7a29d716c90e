"""The emulator and the stand-in notice what they are there to notice."""

from unittest import mock

import cupy
import numpy as np
import pytest

import emulator
import standin
from mutants import survivors
from tinyct_kernels.cuda import runtime

REVERSE = """
KERNEL(64) reverse(float* y, const float* x, i64 count) {
    SHARED(float, row, [64]);
    DYNAMIC_SHARED(float, sums);
    int t = threadIdx.x;
    row[t] = t < count ? x[t] : 0;
    sums[20000 + t] = warp_sum(row[t]);
    __syncthreads();
    if (t < count) y[t] = row[count - 1 - t] + sums[20063 - t];
}
"""


def reverse(*arguments, code=REVERSE):
    with mock.patch.object(runtime, "source", return_value=runtime.source("common.cuh", set()) + code):
        runtime.Program("reverse.cu").reverse(1, 64, *arguments, shared=20064 * 4)


def check_reverse():
    x, y = np.arange(40, dtype=np.float32), cupy.empty(40, np.float32)
    reverse(y, cupy.asarray(x), 40)
    assert np.array_equal(y.get(), x[::-1] + np.repeat([x[32:].sum(), x[:32].sum()], [32, 8]))


@pytest.mark.parametrize("order", emulator.ORDERS)
def test_barriers_shuffles_and_more_than_48_kb_of_shared_memory(order, monkeypatch):
    monkeypatch.setattr(emulator, "order", order)
    check_reverse()


@pytest.mark.emulated
def test_planted_faults_are_caught_and_a_harmless_change_is_not():
    harmless = ["int t =", "const int t ="]
    faults = [
        ("__syncthreads();", ""),
        ("__syncthreads();", "if (t) __syncthreads();"),
        ("t < count ? x[t] : 0", "x[t] * (t < count)"),
        ("if (t < count) y[t] = row[count - 1 - t]", "y[t] = row[(count - 1 - t) & 63]"),
        ("[64]", "[63]"),
    ]
    assert survivors(check_reverse, [*faults, harmless]) == [harmless]


@pytest.mark.emulated
def test_a_divergent_barrier_is_named():
    x = cupy.zeros(40, np.float32)
    with pytest.raises(AssertionError, match="not every thread reaches: if"):
        reverse(x, x, 40, code=REVERSE.replace("__syncthreads", "if (t < count) __syncthreads"))


@pytest.mark.emulated
def test_a_launch_with_the_wrong_arguments_is_refused():
    x = cupy.zeros(40, np.float32)
    for wrong in (x, 40.0), (x, np.int32(40)), (x.get(), 40), (x.astype(float), 40), (x[::2], 20):
        with pytest.raises(AssertionError, match="reverse"):
            reverse(x, *wrong)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x + np.ones(3),
        lambda x: np.ones(3) * x,
        lambda x: np.asarray(x),
        lambda x: cupy.exp(np.ones(3)),
        lambda x: cupy.concatenate([x, np.ones(3)]),
        lambda x: x.max(initial=0),
        lambda x: cupy.sum(x, where=True),
        lambda x: cupy.errstate,
        lambda x: x.setflags,
    ],
)
def test_what_cupy_refuses_is_refused(misuse):
    with pytest.raises((TypeError, AttributeError)):
        misuse(cupy.ones(3))


@pytest.mark.emulated
def test_waits_are_counted():
    x, before = cupy.ones(3), standin.waits
    total = (x * 2).sum(axis=0, keepdims=True)[0]
    assert standin.waits == before
    assert float(total) == total.item() == total.get() == 6 and total and len(x[x > 0]) == 3
    assert standin.waits == before + 5


def test_uploads_are_shared_by_content_not_by_identity():
    host = np.arange(5)
    first = runtime.upload(host, np.int32)
    assert runtime.upload(host.copy(), np.int32) is first and first.dtype == np.int32
    host[0] = 9
    assert runtime.upload(host, np.int32).get()[0] == 9 and first.get()[0] == 0
