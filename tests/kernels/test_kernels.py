"""The Numba kernels against their reference ops, and the pool that runs them."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyct
from helpers import TEXTS, tiny_encoder
from op_checks import assert_matches_reference, reference_ops
from op_table import TABLE
from tinyct import Tensor, backend
from tinyct.models.checkpoints import families
from tinyct_kernels import buffers, pool
from tinyct_kernels.cpu import KERNELS

pytest.importorskip("numba")
threadpoolctl = pytest.importorskip("threadpoolctl")
panels = pytest.importorskip("tinyct_kernels.cpu.panels")
thin = pytest.importorskip("tinyct_kernels.cpu.llvm.thin")
NOT_OPS = {"word_cache", "embedding_bag", "adamw", "light", "int8", "path", "word2vec", "glove"}


@pytest.fixture(autouse=True)
def kernels_on(monkeypatch):
    monkeypatch.delenv("TINYCT_KERNELS", raising=False)


def blas_threads():
    return [library.get_num_threads() for library in pool._blas()]


def assert_kernel_matches(name, arrays, settings, threads=2):
    kernel, served, parts = backend.kernel(name, np.zeros(1)), [], pool.parts

    def spy(*args, **kwargs):
        served.append(kernel(*args, **kwargs))
        return served[-1]

    with (
        mock.patch.object(backend, "_load", lambda asked, device: spy if asked == name else None),
        mock.patch.object(pool, "parts", lambda count, _: parts(count, 1e12)),  # share even the smallest job
        pool.threads(threads),
    ):
        assert_matches_reference(TABLE[name][0], arrays, settings)
    dense_bias = name == "attention" and arrays[4] is not None
    assert bool(served[0]) != (dense_bias or (name == "dropout" and not settings["noise"]))


@pytest.mark.parametrize("name", sorted(set(KERNELS) - NOT_OPS))
@given(drawn=st.data(), threads=st.integers(1, 3))
def test_kernel_matches_its_reference(name, drawn, threads):
    assert_kernel_matches(name, *drawn.draw(TABLE[name][1]), threads)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(64, 16, 64), (67, 832, 448), (431, 128, 192)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_the_product_by_panels_on_any_processor(rows, inputs, outputs, has_bias, threads, monkeypatch):
    monkeypatch.setattr(panels, "AVX512", True)
    arrays = [*map(np.random.default_rng(0).standard_normal, [(rows, inputs), (outputs, inputs), outputs])]
    with mock.patch.object(panels, "multiply", wraps=panels.multiply) as multiply:
        assert_kernel_matches("linear", arrays[: 2 + has_bias], {}, threads)
    turned = {(call.args[1], call.args[3]) for call in multiply.call_args_list}
    assert turned == {(False, True), *([(False, False), (True, False)] if inputs % panels.WIDE == 0 else [])}


@pytest.mark.parametrize(
    ("avx2", "rows", "turned"), [(True, 256, {(False, True)}), (True, 255, set()), (False, 256, set())]
)
def test_without_avx512_only_a_large_forward_product_goes_by_panels(avx2, rows, turned, monkeypatch):
    monkeypatch.setattr(panels, "AVX512", False)
    monkeypatch.setattr(panels, "AVX2", avx2)
    arrays = [*map(np.random.default_rng(0).standard_normal, [(rows, 64), (64, 64), 64])]
    with mock.patch.object(panels, "multiply", wraps=panels.multiply) as multiply:
        assert_kernel_matches("linear", arrays, {})
    assert {(call.args[1], call.args[3]) for call in multiply.call_args_list} == turned


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 16, 4), (7, 48, 6), (13, 384, 1537), (63, 32, 3001)]
)
def test_the_thin_product(rows, inputs, outputs, threads):
    arrays = [*map(np.random.default_rng(0).standard_normal, [(rows, inputs), (outputs, inputs), outputs])]
    with mock.patch.object(pool, "post", wraps=pool.post) as post:
        assert_kernel_matches("linear", arrays, {}, threads)
    assert post.call_args_list[0].args[1] == (threads - 1) * (outputs > 1000)


def test_thin_products_from_many_threads_give_the_bits_of_one():
    x, weight = (np.random.default_rng(0).standard_normal(s, np.float32) for s in [(200, 5, 64), (2000, 64)])

    def product(rows, threads=3):
        with pool.threads(threads):
            return thin.thin(rows, weight)[0]

    with ThreadPoolExecutor(3) as callers:
        np.testing.assert_array_equal([*callers.map(product, x)], [product(rows, 1) for rows in x])


@pytest.mark.parametrize("stride", [1, 2])
def test_convolution_of_more_images_than_its_buffer_holds(stride, monkeypatch):
    monkeypatch.setattr("tinyct_kernels.cpu.convolution.BUFFER", 1)
    arrays = [*map(np.random.default_rng(0).standard_normal, [(75, 7, 8, 32), (3, 3, 32, 96)])]
    assert_kernel_matches("convolution", arrays, {"stride": stride, "padding": 1})


@pytest.mark.parametrize("kinds", [1, 700])
def test_similarity_over_many_tiles_and_with_no_negatives(kinds):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(n, 20)) / 4 for n in (1100, 1300)]
    groups = tuple(rng.integers(0, kinds, len(x)) for x in arrays)
    assert_kernel_matches("similarity_logsumexp", arrays, {"scale": 20.0, "groups": groups})
    assert_kernel_matches("similarity_logsumexp", arrays[1:], {"scale": 20.0, "groups": groups[1:] * 2})


@pytest.mark.parametrize("max_grad_norm", [None, 0.5])
def test_adamw_matches_its_reference(max_grad_norm):
    def run():
        rng = np.random.default_rng(0)
        params = [Tensor(rng.normal(size=s).astype(np.float32), True) for s in [(700, 400), (5,), ()]]
        optimizer = tinyct.optim.AdamW(params, 0.1, no_decay=params[1:], max_grad_norm=max_grad_norm)
        for _ in range(3):
            for p in params:
                p.grad = rng.normal(size=p.shape).astype(np.float32)
            norm = optimizer.step()
        return [norm, *(p.data for p in params)]

    with reference_ops():
        expected = run()
    with mock.patch.object(tinyct.optim, "adamw", side_effect=AssertionError("the reference op ran")):
        for got, want in zip(run(), expected):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_training_takes_the_same_steps_with_kernels_and_reference_ops():
    with reference_ops():
        expected = tinyct.train("simcse", TEXTS, model=tiny_encoder(), steps=3, temperature=1, lr=1e-3)
    history = tinyct.train("simcse", TEXTS, model=tiny_encoder(), steps=3, temperature=1, lr=1e-3)
    for got, want in zip(history, expected, strict=True):
        assert got == pytest.approx(want, rel=1e-4)


def test_kernels_that_fail_to_load_fall_back_with_one_warning(monkeypatch):
    encoder = tiny_encoder()
    expected = encoder(TEXTS).data
    monkeypatch.setattr(backend, "_load", backend.functools.cache(backend._load.__wrapped__))
    monkeypatch.setattr(backend, "_failures", {})
    for module in ("attention", "gelu"):
        monkeypatch.setitem(sys.modules, f"tinyct_kernels.cpu.{module}", None)
    with pytest.warns(tinyct.TinyctWarning, match="did not load") as caught:
        np.testing.assert_allclose(encoder(TEXTS).data, expected, atol=1e-5)
    assert len(caught) == 1 and backend.kernel_path("cpu").startswith("off")


def test_pool_keeps_order_holds_blas_to_one_thread_and_restores_it():
    before, together = blas_threads(), threading.Barrier(3, timeout=30)

    def work(n):
        together.wait()
        return n, pool.size(), set(blas_threads())

    with pool.threads(3):
        assert pool.run(work, range(6)) == [(n, 1, {1}) for n in range(6)]
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda n: 1 / n, [1, 0, 2, 3])
    assert blas_threads() == before


def test_a_buffer_is_used_again_only_once_every_view_of_it_is_gone():
    with buffers.reusing(spare := []):
        first = buffers.empty((300, 100))
        address, view = first.ctypes.data, first[5:].T
        del first
        assert not spare and not np.shares_memory(buffers.empty((300, 100)), view) and address % 64 == 0
        del view
        assert buffers.empty((290, 100)).ctypes.data == address
        for rows in range(300, 3000, 50):
            buffers.empty((rows, 100))
        assert len(spare) <= 2


def test_encoding_loads_no_numba_and_gives_the_same_bits_once_it_is_loaded(tmp_path):
    tiny_encoder().save(tmp_path / "bert")
    tiny_encoder(family=families.QWEN3).save(tmp_path / "qwen")
    code = f"""if True:
        import sys, tinyct
        encoders = [tinyct.Encoder.load(folder) for folder in sys.argv[1:]]
        texts = ["the dog", *{TEXTS}, "a cat " * 99]
        first = [encoder.encode(texts) for encoder in encoders]
        assert "numba" not in sys.modules and "tinyct_kernels.cpu.llvm.thin" in sys.modules
        for encoder, vectors in zip(encoders, first):
            assert abs(encoder(texts).data - vectors).max() < 1e-5 and "numba" in sys.modules
            assert (encoder.encode(texts) == vectors).all()
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", code, *tmp_path.iterdir()], check=True)


def test_another_layout_of_objects_falls_back_with_a_warning(tmp_path):
    tiny_encoder().save(tmp_path)
    code = """if True:
        import ctypes, sys, types, tinyct
        from unittest import mock
        encoder = tinyct.Encoder.load(sys.argv[1])
        class elsewhere(ctypes.c_void_p):
            from_address = lambda _: types.SimpleNamespace(value=0)
        with mock.patch.object(ctypes, "c_void_p", elsewhere):
            print(*encoder.encode("the dog"))
    """
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert done.stderr.count("lays out its objects otherwise") == 1
    np.testing.assert_allclose(np.float32(done.stdout.split()), tiny_encoder().encode("the dog"), atol=1e-5)


@pytest.mark.parametrize("shape", [(25, 4, 4), (3, 13, 10), (2, 40, 31)])
@pytest.mark.parametrize("threads", [1, 3])
def test_winograds_convolution_matches_the_reference_op(shape, threads):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(*shape, 128)), rng.normal(size=(3, 3, 128, 130))]
    assert pytest.importorskip("tinyct_kernels.cpu.winograd").is_faster(*arrays)
    with backend.threads(threads):
        assert_matches_reference(TABLE["convolution"][0], arrays, {"padding": 1})


def test_threads_may_share_an_encoder():
    encoder, before = tiny_encoder(), blas_threads()
    expected = encoder.encode(TEXTS, batch_size=2)
    with ThreadPoolExecutor(4) as threads:
        for vectors in threads.map(lambda _: encoder.encode(TEXTS, batch_size=2), range(12)):
            np.testing.assert_array_equal(vectors, expected)
    assert blas_threads() == before


def _in_child(encoder, expected):
    together = threading.Barrier(2, timeout=30)
    with pool.threads(2):
        pool.run(lambda _: together.wait(), range(2))
        ones = np.ones((2000, 64), np.float32)
        assert (thin.thin(ones[:3], ones)[0] == 64).all()
    np.testing.assert_array_equal(encoder.encode(TEXTS, batch_size=2), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_pool_works_in_a_forked_child():
    encoder = tiny_encoder()
    arguments = encoder, encoder.encode(TEXTS, batch_size=2)
    child = multiprocessing.get_context("fork").Process(target=_in_child, args=arguments, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
