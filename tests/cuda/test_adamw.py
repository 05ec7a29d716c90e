"""The AdamW kernel against its float64 reference op."""

import cupy
import numpy as np
import pytest

from op_checks import reference_ops
from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.training.optim import AdamW, adamw

SHAPES = [(3,), (130, 257), (), (0,), (16384,), (5, 7), (16385,)]  # around the size of a block's chunk


def check_adamw(max_norm=1.0):
    rng = np.random.default_rng(0)
    host, device = [], []
    for n, shape in enumerate(SHAPES):
        arrays = np.asarray(rng.normal(size=shape)), np.zeros(shape), np.zeros(shape), np.zeros(shape)
        host.append([*arrays, n % 2 / 10])
        device.append([*(cupy.asarray(x, np.float32) for x in arrays), n % 2 / 10])
    for step in 1, 2, 3:
        for want, got in zip(host, device):
            want[1] = np.asarray(rng.normal(size=want[0].shape), np.float32)
            got[1] = cupy.asarray(want[1].T.copy()).T  # as the gradient of a transposed weight comes
        settings = 0.1, 0.9, 0.99, 1e-4, step, max_norm
        norm = backend.kernel("adamw", device[0][0])(device, *settings)
        assert norm.shape == () and float(norm) == pytest.approx(adamw(host, *settings), rel=1e-6)
        for want, got in zip(host, device):
            for a, b in zip(got[:4], want[:4]):
                np.testing.assert_allclose(a.get(), b, rtol=0, atol=2e-6 * np.abs(b).max(initial=0))


@pytest.mark.parametrize("max_norm", [1.0, 1e4, float("inf")])
def test_three_steps_match_the_reference(max_norm):
    check_adamw(max_norm)


@pytest.mark.parametrize("bad", [np.inf, np.nan, 1e30])
def test_a_norm_that_is_not_finite_changes_nothing(bad):
    params = [Tensor(cupy.ones(size, np.float32), requires_grad=True) for size in (5, 20000)]
    optimizer = AdamW(params)
    for p in params:
        p.grad = cupy.ones(p.shape, np.float32)
    params[1].grad[-1] = bad
    assert not np.isfinite(float(optimizer.step()))
    for p in params:
        assert (
            (p.data.get() == 1).all()
            and not optimizer.exp_avg[p].get().any()
            and not optimizer.exp_avg_sq[p].get().any()
        )


@pytest.mark.parametrize("dtype, gaps", [(np.float64, 1), (np.float32, 2)])
def test_a_parameter_that_the_kernel_cannot_take_goes_to_the_reference(dtype, gaps):
    def stepped():
        memory = cupy.ones(8, dtype)
        p = Tensor(memory[::gaps], requires_grad=True)
        p.grad = cupy.ones(p.shape, dtype)
        AdamW([p], lr=0.5, weight_decay=0).step()
        return memory.get()

    with reference_ops():
        expected = stepped()
    assert np.array_equal(stepped(), expected) and expected[0] == pytest.approx(0.5)
