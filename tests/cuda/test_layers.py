"""The kernels of the layer ops against their float64 reference ops."""

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuda_checks import BFLOAT16, TOLERANCE, assert_kernel_matches_reference, on_device
from op_checks import assert_matches_reference
from op_table import TABLE
from tinyct import backend
from tinyct.autograd.noise import Noise
from tinyct_kernels.cuda import KERNELS
from tinyct_kernels.cuda.attention_groups import sum_groups

# For each op, which inputs are parameters and so stay float32.
PARAMETERS = {
    "cross_entropy": (),
    "dropout": (),
    "embedding": (),
    "gelu": (1,),
    "glu": (1,),
    "layer_norm": (1, 2),
    "linear": (1, 2),
    "pool": (),
    "rms_norm": (1,),
    "rotate": (),
    "silu": (1,),
}
each_op = pytest.mark.parametrize("name", PARAMETERS)
each_precision = pytest.mark.parametrize("dtype", TOLERANCE)


def case(name, rows, width):
    """The op's inputs and settings, with every option in use."""
    rng = np.random.default_rng(rows + width)
    (x, other), (scale, shift) = rng.normal(size=(2, rows, width)), rng.normal(size=(2, width))
    noise = Noise(rng.integers(0, 2**32, rows, dtype=np.uint32), 37, 0.3)
    offsets = np.array([0, 0, 1, rows // 3, rows, rows])
    return {
        "cross_entropy": ([3 * x], {"targets": rng.integers(0, width, rows)}),
        "dropout": ([x, other], {"noise": noise}),
        "embedding": ([x[:40]], {"ids": rng.geometric(0.3, rows) % min(rows, 40)}),
        "gelu": ([2 * x, shift], {}),
        "glu": ([2 * x, shift, other], {"activation": "silu"}),
        "layer_norm": ([x, scale, shift, other], {"noise": noise}),
        "linear": ([rng.normal(size=(rows, 24)), rng.normal(size=(width, 24)), shift], {}),
        "pool": ([x], {"offsets": offsets, "weights": rng.random(rows)}),
        "rms_norm": ([x, scale], {}),
        "rotate": ([np.hstack([x, other, -other, x])], {"cos": np.cos(other), "sin": np.sin(other)}),
        "silu": ([2 * x, shift], {}),
    }[name]


def check(name, arrays, settings, dtype):
    assert_kernel_matches_reference(TABLE[name][0], arrays, settings, dtype, PARAMETERS[name])


def test_every_kernel_loads_and_has_tests():
    assert backend.kernel_path("cuda") == "active"
    assert set(KERNELS) == {*PARAMETERS, "adamw", "attention", "replayer", "similarity_logsumexp"}


@each_op
@each_precision
@given(drawn=st.data())
def test_kernel_matches_reference_on_the_op_table(name, dtype, drawn):
    check(name, *drawn.draw(TABLE[name][1]), dtype)


@each_op
@each_precision
@pytest.mark.parametrize("rows, width", [(67, 768), (11, 1021), (5, 4096), (1100, 40), (8300, 16)])
def test_kernel_matches_reference_over_many_blocks(name, dtype, rows, width):
    check(name, *case(name, rows, width), dtype)


@pytest.mark.gpu
@each_op
@each_precision
@pytest.mark.parametrize("rows, width", [(3000, 768), (40000, 24)])
def test_kernel_matches_reference_on_a_full_gpu(name, dtype, rows, width):
    check(name, *case(name, rows, width), dtype)


@each_precision
@pytest.mark.parametrize("width", [37, 1032])
def test_dropout_draws_exactly_the_mask_of_the_reference(dtype, width):
    _, settings = case("dropout", 300, width)
    ones = cupy.ones((300, width), dtype)
    y, backward = backend.kernel("dropout", ones)(ones, **settings)
    mask = settings["noise"].mask(np, np.float32, width).astype(dtype)
    assert np.array_equal(y.get(), mask) and np.array_equal(backward(ones)[0].get(), mask)


def check_groups(dtype):
    each = np.random.default_rng(0).integers(-8, 9, (2, 19, 3 * 4 * 32)).astype(dtype)
    want = each.astype(np.float32).reshape(2, 19, 3, 4, 32).sum(axis=3).reshape(2, 19, 3 * 32)
    got = sum_groups(*map(on_device, each), kv_heads=3, size=32)
    assert np.array_equal([x.get() for x in got], want)


@each_precision
def test_the_gradients_of_grouped_heads_add_up(dtype):
    check_groups(dtype)


@each_precision
@pytest.mark.parametrize("words", [256, 30522, 70000])
def test_a_whole_vocabulary(dtype, words):
    ids = np.array([words - 1, 0, words - 1, words // 2])
    check("cross_entropy", case("cross_entropy", 4, words)[0], {"targets": ids}, dtype)
    check("embedding", [np.random.default_rng(0).normal(size=(words, 8))], {"ids": ids}, dtype)


def transposed(x):
    return x.T.copy().T


def off_the_16_byte_grid(x):
    return cupy.concatenate([x.reshape(-1)[:1], x.reshape(-1)])[1:].reshape(x.shape)


@each_op
@each_precision
@pytest.mark.parametrize("layout", [transposed, off_the_16_byte_grid])
def test_layout_and_a_wider_broadcast_gradient_change_nothing(name, dtype, layout):
    arrays, settings = case(name, 9, 16)
    inputs = [
        on_device(x.astype(np.float32 if n in PARAMETERS[name] else dtype)) for n, x in enumerate(arrays)
    ]
    kernel = backend.kernel(name, inputs[0])
    y, backward = kernel(*inputs, **settings)
    expected = y, *backward(cupy.ones(y.shape, y.dtype))
    y, backward = kernel(*map(layout, inputs), **settings)
    actual = y, *backward(cupy.broadcast_to(cupy.ones((), np.float32), y.shape))
    for got, want in zip(actual, expected, strict=True):
        assert got.dtype == want.dtype and np.array_equal(got.get(), want.get())
    assert all(dx.base is None for dx in actual[1:]), "a view would be copied on its way to .grad"


@pytest.mark.parametrize(
    "name, width, dtype, tolerance",
    [
        *((name, 16, np.float64, 1e-12) for name in PARAMETERS),
        ("layer_norm", 1025, np.float32, TOLERANCE[np.float32]),  # too wide for a block
        ("linear", 16, np.float16, 2**-10),
        ("linear", 16, BFLOAT16, 2**-7),  # the parameters too
    ],
)
def test_a_declined_call_goes_to_the_reference(name, width, dtype, tolerance):
    arrays, settings = case(name, 9, width)
    inputs = [on_device(x.astype(dtype)) for x in arrays]
    assert backend.kernel(name, inputs[0])(*inputs, **settings) is None
    assert_matches_reference(TABLE[name][0], arrays, settings, dtype, "cuda", tolerance)


@each_precision
def test_extreme_values(dtype):
    logits = np.array([[3e4, -3e4, 0, 29000], [-np.inf, 1, -np.inf, 2], [-1e30, -1e30, -1e30, -1e30]])
    for row in logits:
        check("cross_entropy", [row[None]], {"targets": np.array([3])}, dtype)
    for z in -1e6, -60, 0, 60, 1e6:
        for approximate in "none", "tanh":
            check("gelu", [np.full((1, 8), z)], {"approximate": approximate}, dtype)
        check("silu", [np.full((1, 8), z)], {}, dtype)
    far_from_zero = 4096 + 32 * np.arange(64.0).reshape(4, 16)
    check("layer_norm", [far_from_zero, np.ones(16), np.ones(16)], {}, dtype)
    check("layer_norm", [np.zeros((2, 16)), np.ones(16), np.ones(16)], {}, dtype)


def test_float32_products_keep_all_their_bits():
    x, eye = np.full((256, 256), 1 + 2**-20, np.float32), np.eye(256, dtype=np.float32)  # TF32 would give 1
    y, backward = backend.kernel("linear", on_device(x))(on_device(x), on_device(eye))
    dx, dweight, _ = backward(on_device(eye))
    assert np.array_equal(y.get(), x) and np.array_equal(dweight.get(), x) and np.array_equal(dx.get(), eye)
