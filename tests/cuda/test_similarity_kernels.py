"""The similarity kernels against their reference op, with each make of the tile products."""

from unittest import mock

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import standin
from cuda_checks import TOLERANCE, assert_kernel_matches_reference, on_device, run_kernel
from op_checks import assert_matches_reference
from op_table import TABLE
from test_attention_kernels import PRODUCTS, as_on_a_t4, using
from tinyct.autograd.similarity import similarity_logsumexp
from tinyct_kernels.cuda import similarity as kernels


def case(rows, others, width, kinds=5, scale=10.0):
    rng = np.random.default_rng(width)
    a, b = (rng.normal(size=(count, width)) / width**0.5 for count in (rows, others))
    return [a, b], {"scale": scale, "groups": (rng.integers(0, kinds, rows), rng.integers(0, kinds, others))}


def check(products, arrays, settings, **how):
    with using(products) as dtype:
        assert_kernel_matches_reference(similarity_logsumexp, arrays, settings, dtype, **how)


@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("rows, others, width", [(131, 270, 128), (70, 67, 300)])
def test_ragged_sizes(products, rows, others, width):
    check(products, *case(rows, others, width))


@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("rows, width", [(270, 128), pytest.param(1070, 300, marks=pytest.mark.gpu)])
def test_ragged_sizes_where_a_meets_itself(products, rows, width):
    (a, _), settings = case(rows, 1, width)
    check(products, [a, None], {**settings, "groups": settings["groups"][:1] * 2})


@pytest.mark.parametrize("width", [128, 300])
def test_the_path_for_sm_75(width):
    (a, b), settings = case(70, 67, width)
    with as_on_a_t4():
        check("fma", [a, b], settings)
        check("fma", [a, None], {**settings, "groups": settings["groups"][:1] * 2})


@pytest.mark.parametrize("products", PRODUCTS)
def test_a_pair_of_one_group_is_found_in_whichever_tile(products):
    (a, _), settings = case(300, 300, 128)
    order = np.roll(np.arange(300), 77)  # each row's copy would outweigh all the others
    check(products, [a, a[order]], {**settings, "groups": (np.arange(300), order)}, orders=[0])


@pytest.mark.gpu
@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("rows, others, width", [(5001, 3003, 128), (900, 1100, 384), (300, 2000, 768)])
def test_on_a_full_gpu(products, rows, others, width):
    check(products, *case(rows, others, width, kinds=1000))


@pytest.mark.parametrize("dtype", TOLERANCE)
@given(drawn=st.data())
def test_kernel_matches_reference_on_the_op_table(dtype, drawn):
    arrays, settings = drawn.draw(TABLE["similarity_logsumexp"][1])
    assert_kernel_matches_reference(similarity_logsumexp, arrays, settings, dtype, orders=[2])


@pytest.mark.parametrize("products", PRODUCTS)
def test_a_row_with_every_pair_left_out_gives_minus_infinity_and_no_gradient(products):
    arrays, settings = case(9, 70, 37, kinds=2)
    settings["groups"][1][:] = 1
    alone = settings["groups"][0] == 1
    with using(products) as dtype:
        y, da, _ = run_kernel(similarity_logsumexp, [x.astype(dtype) for x in arrays], settings)
    assert alone.any() and np.array_equal(y == -np.inf, alone) and not da[alone].any()
    check(products, arrays, settings, orders=[0])


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_whose_powers_leave_float32(sign):
    (a, b), settings = case(9, 40, 16, scale=100.0)
    a[:, 0], b[:, 0] = 1, sign
    check("fma", [a / [1, *[9] * 15], b], settings, orders=[0])


def test_layout_and_a_broadcast_gradient_change_nothing():
    arrays, settings = case(9, 12, 128)
    inputs = [on_device(x.astype(np.float32)) for x in arrays]
    y, backward = kernels.similarity_logsumexp(*inputs, **settings)
    expected = y, *backward(cupy.ones(9, np.float32))
    y, backward = kernels.similarity_logsumexp(*(x.T.copy().T for x in inputs), **settings)
    actual = y, *backward(cupy.broadcast_to(cupy.ones((), np.float64), y.shape))
    for got, want in zip(actual, expected):
        assert got.dtype == want.dtype and np.array_equal(got.get(), want.get())


@pytest.mark.parametrize("change", ["float64", "scale", "wide labels", "no others"])
def test_a_declined_call_goes_to_the_reference(change):
    arrays, settings = case(5, 0 if change == "no others" else 7, 8, scale=-2.0 if change == "scale" else 2.0)
    settings["groups"] = tuple(x << 32 * (change == "wide labels") for x in settings["groups"])
    dtype = np.float64 if change == "float64" else np.float32
    assert kernels.similarity_logsumexp(*(on_device(x.astype(dtype)) for x in arrays), **settings) is None
    assert_matches_reference(similarity_logsumexp, arrays, settings, dtype, "cuda", TOLERANCE[np.float32])


@pytest.mark.emulated
def test_nothing_waits_for_the_device_or_is_larger_than_the_inputs():
    arrays, settings = case(200, 200, 128)
    inputs, before = [on_device(x.astype(np.float32)) for x in arrays], standin.waits
    with mock.patch.object(standin, "largest", inputs[0].nbytes):
        y, backward = kernels.similarity_logsumexp(*inputs, **settings)
        backward(y)
    assert standin.waits == before
