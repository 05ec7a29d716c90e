"""The array code of tinyct on CuPy: every op of the table, and the losses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda_checks import BFLOAT16, TOLERANCE
from op_checks import assert_matches_reference
from op_table import TABLE
from tinyct import losses


@pytest.mark.parametrize("name", TABLE)
@settings(max_examples=settings.default.max_examples // 3)  # CuPy compiles anew for each layout
@given(drawn=st.data())
def test_reference_on_the_device_matches_float64(name, drawn):
    op, cases = TABLE[name]
    arrays, options = drawn.draw(cases)
    options = {"dtype": np.float64} if name == "cast" else options  # a GPU has nothing wider
    assert_matches_reference(op, arrays, options, device="cuda", kernels=False)


@pytest.mark.parametrize("dtype, kernels", [(np.float32, False), (np.float32, True), (BFLOAT16, True)])
@pytest.mark.parametrize(
    "loss, views, options",
    [
        (losses.info_nce, 2, {"temperature": 0.2}),
        (losses.nt_xent, 2, {"temperature": 0.2, "groups": np.arange(70) // 2}),
        (losses.alignment, 2, {}),
        (losses.uniformity, 1, {}),
    ],
)
def test_loss_on_the_device_matches_float64(loss, views, options, dtype, kernels):
    arrays = np.random.default_rng(0).normal(size=(views, 70, 64)) / 400  # short rows have large gradients
    assert_matches_reference(loss, arrays, options, dtype, "cuda", TOLERANCE[dtype], kernels)
