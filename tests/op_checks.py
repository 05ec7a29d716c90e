"""Run a case of the op table on any device and precision, and compare it with the float64 reference op."""

import contextlib
import copy
import os
from unittest import mock

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor


def reference_ops():
    return mock.patch.dict(os.environ, TINYCT_KERNELS="off")


def tensors(arrays, dtype=np.float64, device="cpu"):
    return [x if x is None else Tensor(backend.to_device(x.astype(dtype), device), True) for x in arrays]


def value_and_gradients(op, arrays, settings, dtype=np.float64, device="cpu"):
    """Host copies of the output and of each input's gradient. Asserts that no argument was changed."""
    inputs, before = tensors(arrays, dtype, device), copy.deepcopy(settings)
    y = op(*inputs, **settings)
    dy = np.random.default_rng(0).integers(-8, 9, y.shape) / 4  # exact in any precision
    y.backward(backend.to_device(np.asarray(dy).astype(y.dtype), device))
    given = [(x, array) for x, array in zip(inputs, arrays) if x is not None]
    for x, array in given:
        assert np.array_equal(backend.to_host(x.data), array.astype(dtype))
        assert x.grad.shape == x.shape and x.grad.dtype == x.dtype
    np.testing.assert_equal(settings, before)
    return [backend.to_host(a).astype(np.float64) for a in (y.data, *(x.grad for x, _ in given))]


def assert_matches_reference(
    op, arrays, settings, dtype=np.float32, device="cpu", tolerance=2e-5, kernels=True
):
    """The error is measured against each result's largest element, and at least against 1."""
    arrays = [x if x is None else x.astype(dtype).astype(np.float64) for x in arrays]
    with reference_ops():
        expected = value_and_gradients(op, arrays, settings)
    with contextlib.nullcontext() if kernels else reference_ops():
        actual = value_and_gradients(op, arrays, settings, dtype, device)
    for n, (got, want) in enumerate(zip(actual, expected, strict=True)):
        size = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(
            got, want, rtol=0, atol=tolerance * size, equal_nan=False, err_msg=f"result {n}"
        )
