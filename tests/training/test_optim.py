import numpy as np
import pytest

from tinyct import Tensor, optim
from tinyct.training.optim import AdamW, linear_schedule

both_paths = pytest.mark.parametrize("dtype", [np.float64, np.float32])  # the reference op, and the kernel


def parameter(values, gradient, dtype):
    p = Tensor(np.array(values, dtype), requires_grad=True)
    p.grad = np.array(gradient, dtype)
    return p


@both_paths
def test_decay_is_decoupled_from_the_gradient(dtype):
    p, spared = parameter([2], [0], dtype), parameter([2], [0], dtype)
    AdamW([p, spared], lr=0.1, weight_decay=0.5, no_decay=[spared]).step()
    assert (p.item(), spared.item()) == pytest.approx((1.9, 2))


@both_paths
def test_a_steady_gradient_moves_a_weight_by_the_learning_rate(dtype):
    p = parameter([0, 0], [5, -0.01], dtype)
    optimizer = AdamW([p, p], lr=0.1, weight_decay=0)
    for _ in range(3):
        optimizer.step()
    np.testing.assert_allclose(p.data, [-0.3, 0.3], rtol=1e-5)


@both_paths
def test_clipping_is_by_the_joint_length(dtype):
    a, b = parameter([0], [3], dtype), parameter([0], [4], dtype)
    optimizer = AdamW([a, b], max_grad_norm=1)
    assert optimizer.step() == pytest.approx(5)
    assert (optimizer.exp_avg[a][0], optimizer.exp_avg[b][0]) == pytest.approx((0.06, 0.08), rel=1e-5)


@both_paths
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_nothing(dtype, bad):
    a, b = parameter([1], [1], dtype), parameter([1], [bad], dtype)
    optimizer = AdamW([a, b])
    assert not np.isfinite(optimizer.step())
    assert (a.item(), b.item(), optimizer.exp_avg[a][0]) == (1, 1, 0)


def test_the_schedule_rises_then_falls_and_wastes_no_step():
    assert [linear_schedule(n, 4) for n in range(5)] == [1, 0.75, 0.5, 0.25, 0]
    assert [linear_schedule(n, 5, 3) for n in range(5)] == [0.25, 0.5, 0.75, 1, 0.5]


def test_lars_steps_by_each_weights_own_length_and_leaves_biases_to_sgd():
    weight, bias, zero = (Tensor(np.array(x, float), True) for x in ([[3, 4]], [1], [[0]]))
    optimizer = optim.LARS([weight, bias, zero], lr=2)
    weight.grad, bias.grad, zero.grad = np.array([[0, 700.0]]), np.ones(1), np.ones((1, 1))
    optimizer.step()
    assert [*weight.data[0], bias.item(), zero.item()] == pytest.approx([3, 4 - 2 * 0.001 * 5, -1, -2])
    optimizer.step()
    assert bias.item() == pytest.approx(-1 - 2 * 1.9)
    bias.grad[0], before = np.nan, weight.data.copy()
    assert np.isnan(optimizer.step()) and np.array_equal(weight.data, before)


@both_paths
def test_a_skipped_step_does_not_count(dtype):
    p = parameter([1, 1], [np.nan, 1], dtype)
    optimizer = AdamW([p], lr=0.1, weight_decay=0)
    optimizer.step()
    p.grad = np.ones(2, dtype)
    optimizer.step()
    np.testing.assert_allclose(p.data, 0.9, rtol=1e-6)
