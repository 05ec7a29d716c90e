"""The forward-only kernels, of LLVM and of NumPy alone, against their reference ops, in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from op_checks import reference_ops
from op_table import TABLE
from tinyct import Tensor
from tinyct.autograd.noise import Noise
from tinyct_kernels import numpy_only, pool

light = pytest.importorskip("tinyct_kernels.cpu.llvm.light").light
processor = pytest.importorskip("tinyct_kernels.cpu.llvm.processor")
WIDTHS = st.sampled_from([16, 32, 80])


def draw(*shapes, scale=1):
    rng = np.random.default_rng(0)
    return [np.float32(scale * rng.standard_normal(shape)) for shape in shapes]


def assert_matches(name, arrays, **settings):
    with reference_ops():
        want = TABLE[name][0](*(Tensor(np.float64(x)) for x in arrays), **settings).data
    np.testing.assert_allclose(light[name](*arrays, **settings)[0], want, rtol=1e-5, atol=1e-5)
    if name in numpy_only.KERNELS and (result := numpy_only.KERNELS[name](*arrays, **settings)):
        np.testing.assert_allclose(result[0], want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "rows, inputs, outputs", [(63, 32, 64), (64, 16, 64), (71, 80, 192), (1100, 48, 128)]
)
def test_linear(rows, inputs, outputs, threads):
    if rows >= 64 and not processor.has("avx2"):
        pytest.skip("BLAS multiplies many rows here")
    with pool.threads(threads):
        assert_matches("linear", draw((rows, inputs), (outputs, inputs), outputs, scale=0.3))


@given(st.sampled_from([1, 9, 700]), WIDTHS)
def test_silu_and_rms_norm(rows, width):
    x, vector = draw((rows, width), width, scale=5)
    assert_matches("silu", [x, vector])
    assert_matches("rms_norm", [x, vector])


@given(
    st.lists(st.integers(0, 70), max_size=3).filter(any), st.sampled_from([1, 2, 4]), st.booleans(),
    st.sampled_from([None, 0, 1, 20, 100]), st.sampled_from([None, 7]),
)  # fmt: skip
def test_attention_with_grouped_heads_a_causal_mask_and_a_window(lengths, kv_heads, causal, window, columns):
    tokens, positions = sum(lengths), np.concatenate([np.arange(length) for length in lengths])
    arrays = draw((tokens, 64), *[(tokens, kv_heads * 16)] * 2, *[(4, columns)] * bool(columns))
    settings = {"kv_heads": kv_heads, "window": window, "ranks": (positions, positions) if causal else None}
    assert_matches("attention", arrays, heads=4, offsets=np.cumsum([0, *lengths]), **settings)


def test_numpys_kernels_serve_runs_of_equal_lengths_and_many_rows():
    offsets = np.cumsum([0, 0, 3, 3, 3, 0, 0, 3, 300, 300, *[40] * 50, 1, 0])
    x, k, v, vector = draw(*[(offsets[-1], 48)] * 3, 48)
    for name, arrays, settings in [
        ("attention", [x, k, v], {"heads": 3, "offsets": offsets}),
        ("gelu", [x, vector], {}),
        ("layer_norm", [x, vector, vector, k], {}),
    ]:
        assert numpy_only.KERNELS[name](*arrays, **settings)
        assert_matches(name, arrays, **settings)


@given(st.integers(0, 9), WIDTHS, st.sampled_from(["none", "tanh"]), st.sampled_from([0.1, 3, 1e4, 1e12]))
def test_gelu(rows, width, approximate, scale):
    assert_matches("gelu", draw((rows, width), width, scale=scale), approximate=approximate)


@given(st.integers(0, 9), WIDTHS, st.booleans(), st.sampled_from([1e-12, 0.1]))
def test_layer_norm(rows, width, has_residual, eps):
    x, *rest = draw((rows, width), width, width, *[(rows, width)] * has_residual)
    assert_matches("layer_norm", [x + 5, *rest], eps=eps)


@given(
    st.lists(st.integers(0, 70), max_size=4).filter(any), st.integers(1, 3), WIDTHS,
    st.sampled_from([None, 1.0]), st.sampled_from([None, 1, 7, 257]),
)  # fmt: skip
def test_attention(lengths, heads, size, scale, columns):
    arrays = draw(*[(sum(lengths), heads * size)] * 3, *[(heads, columns)] * bool(columns))
    assert_matches("attention", arrays, heads=heads, offsets=np.cumsum([0, *lengths]), scale=scale)


def test_a_nan_is_passed_on():
    x, bias = draw((3, 16), 16)
    x[1, 2] = np.nan
    assert np.isnan(light["gelu"](x, bias)[0]).sum() == 1
    assert np.isnan(light["layer_norm"](x, bias, bias)[0]).sum() == 16
    assert np.isnan(light["attention"](x, x, np.ones_like(x), heads=1, offsets=np.array([0, 3]))[0]).all()


def test_what_they_cannot_serve_is_left_to_the_reference_ops():
    x, bias, dense = draw((49, 16), 16, (1, 9 * 9 + 40 * 40))
    rule, rank = {"heads": 1, "offsets": np.array([0, 9, 49])}, np.arange(49)
    assert light["attention"](x, x, x, **rule)
    for change in {"heads": 4}, {"ranks": (rank, rank)}:
        assert light["attention"](x, x, x, **rule | change) is None
    assert light["attention"](x, x, x, None, dense, **rule) is None
    assert light["layer_norm"](x, bias, bias, noise=Noise.at(np.uint32(rank), 0, 0.1)) is None
    for other in np.float64(x), np.asfortranarray(x), x[:, :12].copy():
        assert light["gelu"](other, bias[: other.shape[1]]) is None
