"""The products in int8 and bfloat16 on each kind of processor, and the whole block in one call."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from op_checks import reference_ops
from tinyct import Tensor, backend, no_grad
from tinyct.autograd.low_precision import bfloat16_linear
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.layers import Linear, normal
from tinyct.nn.precision import set_precision
from tinyct.nn.transformer import Transformer

pytest.importorskip("numba")
import emulated_dots

from tinyct_kernels.cpu import panels
from tinyct_kernels.cpu.llvm import light, processor, thin
from tinyct_kernels.cpu.llvm.panels import Paired

needs_int8 = pytest.mark.skipif(processor.path("int8") is None, reason="this processor has no path for int8")


@needs_int8
@pytest.mark.parametrize("threads", [1, 3])
def test_this_processors_int8_matches_the_reference_op(threads):
    with backend.threads(threads):
        emulated_dots.check(backend.int8_kernel())


@pytest.mark.parametrize("path", sorted(emulated_dots.MACHINES.keys() - {processor.path("int8")}))
def test_another_processors_int8_matches_it_under_emulation(path):
    subprocess.run([sys.executable, emulated_dots.__file__, path], check=True)


@pytest.mark.parametrize(
    ("features", "int8", "bfloat16"),
    [
        ("+sse2,-avx2", None, None),
        ("+avx2,+avx512f", None, None),  # Skylake
        ("+avx2,+avx512f,+avx512vnni,+avx512bf16", "AVX512-VNNI", None),  # Sapphire Rapids
        ("+avx2,+avx512f,+avx512vnni,+avx512bf16,+sse4a", "AVX512-VNNI", "AVX512-BF16"),  # Zen 4
        ("+neon", None, None),
    ],
)
def test_a_path_that_would_be_slower_is_not_picked(features, int8, bfloat16, monkeypatch):
    monkeypatch.setattr(processor, "FEATURES", features)
    assert (processor.path("int8"), processor.path("bfloat16")) == (int8, bfloat16)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(64, 64, 64), (131, 832, 192)])
def test_all_three_bfloat16_products_round_as_the_reference_op(rows, inputs, outputs, threads, monkeypatch):
    monkeypatch.setattr(panels, "AVX512", True)
    rng = np.random.default_rng(0)
    shapes = (rows, inputs), (outputs, inputs), outputs, (rows, outputs)
    *arrays, dy = (rng.standard_normal(shape, np.float32) for shape in shapes)

    def results():
        tensors = [Tensor(x, requires_grad=True) for x in arrays]
        y = bfloat16_linear(*tensors)
        y.backward(dy)
        return y.data, *(x.grad for x in tensors)

    with reference_ops():
        expected = results()
    with backend.threads(threads), mock.patch.object(panels, "multiply", wraps=panels.multiply) as multiply:
        for got, want in zip(results(), expected):
            np.testing.assert_allclose(got, want, rtol=0, atol=2e-4)  # float32's would be 0.1 away
    assert all(call.args[-1] for call in multiply.call_args_list) and multiply.call_count >= 3


def states(model, lengths, is_light):
    batch = Batch.pack([np.arange(length) % 9 for length in lengths])
    kernel = mock.Mock(side_effect=lambda *arrays, **settings: served(light.block(*arrays, **settings)))
    results = []

    def served(y):
        results.append(y is not None)
        return y

    with (
        mock.patch.dict(light.light, block=kernel),
        backend.forward_only(is_light),
        backend.threads(3),
        no_grad(),
    ):
        return model(batch).data, sum(results)


def body(**settings):
    config = Config(9, **{"width": 128, "layers": 2, "heads": 4, "intermediate_size": 512} | settings)
    model, rng = Transformer(config, normal(0, 0.05)), np.random.default_rng(0)
    for tensor in model.parameters():  # so that no bias is zero
        tensor.data += np.float32(0.05 * rng.standard_normal(tensor.shape))
    return model


@pytest.mark.parametrize("lengths", [[1], [14], [40, 0, 3, 17]])
@pytest.mark.parametrize("settings", [{}, {"buckets": 8, "max_distance": 9, "activation": "gelu_tanh"}])
def test_the_fused_block_matches_its_ops(lengths, settings):
    model = body(**settings)
    with reference_ops():
        expected, _ = states(model, lengths, False)
    got, fused = states(model, lengths, True)
    assert fused == 2
    np.testing.assert_allclose(got, expected, rtol=0, atol=2e-5)


@needs_int8
def test_the_fused_block_in_int8_gives_the_bits_of_its_ops():
    model = body(buckets=8, max_distance=9)
    for block in model.blocks:  # one adds it in the product and the other in GELU, which rounds differently
        block.mlp.up.bias.data[:] = 0
    set_precision(model, "int8")
    got, fused = states(model, [200, 0, 3], True)
    with mock.patch("tinyct.nn.fused._run_kernel", return_value=None):
        expected, unfused = states(model, [200, 0, 3], True)
    assert (fused, unfused) == (2, 0)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 64, 64), (131, 832, 320)])
def test_a_fused_bfloat16_product_rounds_as_the_reference_op(rows, inputs, outputs, threads):
    rng = np.random.default_rng(0)
    shapes = (rows, inputs), (outputs, inputs), outputs
    x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in shapes)
    x[0, :2], weight[1, 5] = (1 + 2.0**-8, 1 + 3 * 2.0**-8), np.int32(-1).view(np.float32)  # ties, and a NaN
    y = np.empty((rows, outputs), np.float32)
    with backend.threads(threads):
        assert thin.product(x, bias, y, weight, kind=Paired)
    with reference_ops():
        expected = bfloat16_linear(Tensor(x), Tensor(weight), Tensor(bias)).data
    np.testing.assert_allclose(y, expected, rtol=0, atol=2e-4)


def test_the_fused_block_in_bfloat16_is_nearer_its_ops_than_float32_is():
    model = body(layers=1)
    exact, _ = states(model, [200, 0, 3], True)
    set_precision(model, "bfloat16")
    got, fused = states(model, [200, 0, 3], True)
    with reference_ops():
        expected, _ = states(model, [200, 0, 3], False)
    assert fused == 1
    assert (
        np.abs(got - expected).mean() < np.abs(exact - expected).mean() / 10
    )  # a last bit may tip a rounding


@pytest.mark.parametrize(
    "settings",
    [
        {"pre_norm": True},
        {"gated": True},
        {"causal": True},
        {"rms": True},
        {"mlp_bias": False},
        {"heads": 32},
    ],
)
def test_other_blocks_are_left_to_their_ops(settings):
    assert states(body(**settings), [5], True)[1] == 0


def test_a_users_adapter_is_not_skipped():
    class Doubled(Linear):
        def forward(self, x, bias=True):
            return super().forward(x, bias) * 2

    model = body()
    model.blocks[0].attention.value.__class__ = Doubled
    model.blocks[1].mlp.down.forward = lambda x: Tensor(np.zeros((len(x), 128), np.float32))
    got, fused = states(model, [5], True)
    assert fused == 0
    np.testing.assert_allclose(got, states(model, [5], False)[0], rtol=0, atol=2e-5)
