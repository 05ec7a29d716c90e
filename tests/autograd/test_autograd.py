import gc
import threading
import weakref

import numpy as np
import pytest

import tinyct
from tinyct import Tensor, TinyctError, nn, no_grad
from tinyct.autograd import layers
from tinyct.autograd.noise import Noise, fold


def leaf(values, dtype=np.float64):
    return Tensor(np.array(values, dtype), requires_grad=True)


def test_a_value_used_twice_gets_both_gradients_and_passes_add_up():
    x = leaf(3)
    y = x * x
    (y * y + y).backward()
    assert x.grad == 4 * 27 + 6
    (2 / x - x).backward()
    assert x.grad == pytest.approx(114 - 2 / 9 - 1)


def test_a_long_chain_needs_no_recursion():
    x = y = leaf(1)
    for _ in range(20_000):
        y = y + 1
    y.backward()
    assert (y.item(), x.grad) == (20_001, 1)


@pytest.mark.parametrize("run_backward", [True, False])
def test_the_graph_is_freed_without_the_cycle_collector(run_backward):
    gc.disable()
    try:
        hidden = leaf([1, 2]).exp()
        alive, loss = weakref.ref(hidden), hidden.tanh().sum()
        del hidden
        assert alive()
        if run_backward:
            loss.backward()
        else:
            del loss
        assert not alive()
    finally:
        gc.enable()


def test_each_grad_is_a_plain_array_of_its_own():
    a, b, c = leaf([1, 2]), leaf([3, 4]), leaf([5, 6])
    ((a + b) * 2).sum().backward()
    c.sum().backward()
    a.grad *= 0
    c.grad += 1
    assert (b.grad.tolist(), c.grad.tolist()) == ([2, 2], [2, 2])


def test_constants_keep_the_precision_and_arrays_work_on_either_side():
    x = leaf([[1, 2]], np.float32)
    y = (np.ones((1, 1)) @ (np.ones(2) * x / 3 - 0.5)).mean()
    y.backward()
    assert y.dtype == x.grad.dtype == np.float32
    np.testing.assert_allclose(x.grad, [[1 / 6, 1 / 6]])


def test_no_grad_holds_in_its_own_thread_only():
    x, seen = leaf(1), []
    with no_grad():
        other = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        other.start()
        other.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False] and (x * 2).requires_grad


def test_misuse_is_named():
    loss = leaf([1, 2]).exp().sum()
    loss.backward()
    for call, cause in [
        (loss.backward, "already"),
        ((leaf([1, 2]) * 2).backward, "needs a gradient"),
        (Tensor(1.0).backward, "nothing to differentiate"),
        (lambda: Tensor([1, 2], requires_grad=True), "floating-point"),
        (lambda: nn.Embedding(3, 2)([0, 3]), "id 3 is outside"),
        (lambda: nn.Embedding(3, 2)([-1]), "id -1 is outside"),
        (lambda: nn.Linear(3, 2)(leaf([[1, 2]], np.float32)), "shape"),
        (lambda: nn.LayerNorm(3)(leaf([[1, 2]], np.float32)), "shape"),
    ]:
        with pytest.raises(TinyctError, match=cause):
            call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gelu_at_one(dtype):
    assert nn.gelu(leaf([1], dtype)).item() == pytest.approx(0.841345, abs=1e-6)
    assert nn.gelu(leaf([1], dtype), approximate="tanh").item() == pytest.approx(0.841192, abs=1e-6)


def test_layer_norm_uses_the_biased_variance():
    np.testing.assert_allclose(nn.LayerNorm(2, eps=0)(leaf([[1, 3]], np.float32)).data, [[-1, 1]])


def test_cross_entropy_of_no_preference_is_log_v_and_of_no_rows_zero():
    assert nn.cross_entropy(leaf(np.zeros((2, 7))), targets=np.array([0, 6])).item() == pytest.approx(
        np.log(7)
    )
    assert nn.cross_entropy(leaf(np.zeros((0, 7))), targets=np.arange(0)).item() == 0


def test_dropout_has_its_rate_and_shares_nothing_between_rows_sites_or_steps():
    def mask(step, site):
        x = leaf(np.ones((300, 300)), np.float32)
        y = layers.dropout(x, noise=Noise(fold(fold(0, step), np.arange(300)), site, 0.25))
        y.sum().backward()
        np.testing.assert_array_equal(x.grad, y.data)
        return y.data

    first = mask(0, 0)
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.006)
    for other in (mask(1, 0), mask(0, 1), np.roll(first, 1, 0), np.roll(first, 1, 1), first.T):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


def test_a_tied_weight_is_one_parameter_with_a_summed_gradient():
    model = nn.Module()
    model.inward, model.outward = nn.Embedding(3, 2), nn.Linear(2, 3, bias=False)
    model.outward.weight = model.inward.weight
    (weight,) = model.parameters()
    weight.data = np.arange(6.0).reshape(3, 2)
    assert tinyct.gradcheck(lambda _: model.outward(model.inward([0, 2, 2])), weight)


def test_load_state_dict_takes_all_or_nothing():
    layer, other = nn.Linear(2, 3), nn.Linear(2, 3)
    before = layer.weight.data.copy()
    with pytest.raises(TinyctError, match="bias has shape"):
        layer.load_state_dict(other.state_dict() | {"bias": np.zeros(4)})
    np.testing.assert_array_equal(layer.weight.data, before)
    layer.load_state_dict(other.state_dict())
    np.testing.assert_array_equal(layer.weight.data, other.weight.data)
