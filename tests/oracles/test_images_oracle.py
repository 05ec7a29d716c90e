"""The ops on images, and the optimisers, against PyTorch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from op_checks import value_and_gradients
from op_table import TABLE
from tinyct import Tensor, optim
from tinyct.autograd import image


def channels_first(function):
    return lambda x, *more, **settings: function(x.movedim(-1, 1), *more, **settings).movedim(1, -1)


def batch_norm(x, weight, bias, residual, relu):
    y = channels_first(functional.batch_norm)(x, None, None, weight, bias, training=True)
    y = y if residual is None else y + residual
    return y.relu() if relu else y


THEIRS = {
    "convolution": channels_first(
        lambda x, w, **sliding: functional.conv2d(
            x.contiguous(),
            w.permute(3, 2, 0, 1).flatten().view(w.shape[3], w.shape[2], *w.shape[:2]),
            **sliding,
        )
    ),
    "average_pool": channels_first(lambda x, size, stride: functional.avg_pool2d(x, size, stride)),
    "max_pool": channels_first(lambda x, size, **sliding: functional.max_pool2d(x, size, **sliding)),
    "group_norm": channels_first(lambda x, w, b, groups: functional.group_norm(x.contiguous(), groups, w, b)),
    "batch_norm": batch_norm,
}


@pytest.mark.parametrize("name", THEIRS)
@given(drawn=st.data())
def test_values_and_gradients(name, drawn):
    op, cases = TABLE[name]
    arrays, settings = drawn.draw(cases)
    arrays[0] = arrays[0].round() if name == "max_pool" else arrays[0]  # with ties
    inputs = [x if x is None else torch.tensor(x, requires_grad=True) for x in arrays]
    y = THEIRS[name](*inputs, **settings)
    y.backward(torch.tensor(np.random.default_rng(0).integers(-8, 9, y.shape) / 4))
    theirs = [y.detach(), *(x.grad for x in inputs if x is not None)]
    for got, want in zip(value_and_gradients(op, arrays, settings), theirs, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_statistics_of_a_batch(dtype):
    x, batch_stats, theirs = (
        np.random.default_rng(0).normal(3, 2, (9, 4)).astype(dtype),
        [],
        torch.ones(2, 4).double(),
    )
    image.batch_norm(*map(Tensor, (x, x[0], x[1])), batch_stats=batch_stats)
    functional.batch_norm(torch.tensor(x).double(), *theirs, training=True, momentum=1)
    np.testing.assert_allclose(batch_stats, theirs, rtol=1e-5)


def test_sgd_with_momentum():
    start, *gradients = np.random.default_rng(0).normal(size=(5, 3, 4))
    ours, theirs = Tensor(start.copy(), True), torch.tensor(start, requires_grad=True)
    pair = [
        kind([p], 0.1, 0.9, weight_decay=0.2) for kind, p in ((optim.SGD, ours), (torch.optim.SGD, theirs))
    ]
    for gradient in gradients:
        ours.grad, theirs.grad = gradient, torch.tensor(gradient)
        pair[0].step(), pair[1].step()
    np.testing.assert_allclose(ours.data, theirs.detach(), atol=1e-12)
