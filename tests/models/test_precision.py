"""int8 and bfloat16 on a CPU: how a model is run, not what it is."""

import copy
import warnings

import numpy as np
import pytest

import tinyct
from helpers import TEXTS, tiny_encoder
from tinyct import Encoder, Index, TinyctError, TinyctWarning, backend
from tinyct.autograd.low_precision import Int8Weight, quantize, rotate, round_to_bfloat16
from tinyct.cli.commands import describe_machine
from tinyct.io.storage.safetensors import is_mapped


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("precision") / "model"
    tiny_encoder().save(path)
    return path


@pytest.fixture(params=["kernels", "reference ops"])
def int8(request, folder, monkeypatch):
    if request.param == "reference ops":
        monkeypatch.setenv("TINYCT_KERNELS", "off")
    if backend.precision_path("int8").startswith("float32"):
        pytest.skip("int8 has no kernel here")
    return Encoder.load(folder, precision="int8")


def test_bfloat16_rounds_to_the_nearest_and_ties_to_even():
    step = 2.0**-7
    x = np.float32([1 + step / 2, 1 + 1.5 * step, 1 + 0.51 * step, -1 - 0.49 * step, 3.4e38, np.nan])
    np.testing.assert_array_equal(round_to_bfloat16(x), [1, 1 + 2 * step, 1 + step, -1, np.inf, np.nan])


def test_the_rotation_keeps_products_and_rescues_the_channels_beside_an_outlier():
    x, weight = np.random.default_rng(0).standard_normal((2, 50, 100), np.float32)
    x[:, 7] *= 100
    weight[:, 7] = 0
    exact = x @ weight.T
    np.testing.assert_allclose(rotate(x) @ rotate(weight).T, exact, atol=1e-3)
    codes, scales = quantize(x)
    unrotated = (codes * scales) @ weight.T  # the control
    assert np.abs(codes).max() == 127
    assert np.std(Int8Weight(weight)(x, None) - exact) < np.std(unrotated - exact) / 2


def test_int8_is_close_to_float32_and_does_not_depend_on_the_batch(int8, folder):
    exact = Encoder.load(folder).encode(TEXTS, normalize_embeddings=True)
    vectors = int8.encode(TEXTS, normalize_embeddings=True)
    assert (exact * vectors).sum(axis=1).min() > 0.9999 and np.abs(exact - vectors).max() > 1e-6
    among = int8.encode(["owl", *(f"{n} " + "a cat " * 4 for n in range(30))])[0]
    np.testing.assert_allclose(among, int8.encode("owl"), rtol=0, atol=1e-6)
    assert int8.encode([]).shape == (0, exact.shape[1])


def test_saving_writes_the_original_weights_which_wait_on_disk(int8, folder, tmp_path):
    assert is_mapped(int8.transformer.blocks[0].mlp.up.weight.data)
    int8.save(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (folder / "model.safetensors").read_bytes()


def test_with_no_room_on_disk_the_weights_stay_in_memory(int8, folder, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder / "absent"))
    encoder = Encoder.load(folder, precision="int8")
    assert not is_mapped(encoder.transformer.blocks[0].mlp.up.weight.data)
    np.testing.assert_array_equal(encoder.encode(TEXTS), int8.encode(TEXTS))


def test_an_index_serves_either_precision(int8, folder, tmp_path):
    for n, (maker, user) in enumerate([(int8, Encoder.load(folder)), (Encoder.load(folder), int8)]):
        index = Index(maker)
        index.add(TEXTS)
        index.save(tmp_path / str(n))
        assert Index.load(tmp_path / str(n), encoder=user).search(TEXTS[2])[0].text == TEXTS[2]


def test_new_weights_are_quantised_anew(int8, folder, tmp_path):
    other = Encoder.load(folder)
    for tensor in other.transformer.blocks[0].parameters():
        tensor.data *= 3
    twin = copy.deepcopy(int8)
    int8.load_state_dict(other.state_dict())
    other.save(tmp_path)
    np.testing.assert_array_equal(int8.encode(TEXTS), Encoder.load(tmp_path, precision="int8").encode(TEXTS))
    assert np.abs(twin.encode(TEXTS) - other.encode(TEXTS)).max() > 0.1


def test_training_in_int8_is_refused_and_float32_takes_the_model_back(int8, folder):
    before = int8.encode(TEXTS)
    for attempt in (
        lambda: tinyct.train("simcse", TEXTS, model=int8, steps=1),
        lambda: tinyct.train("simcse", TEXTS, model=folder, steps=1, precision="int8"),
        lambda: int8(TEXTS).sum().backward(),
    ):
        with pytest.raises(TinyctError, match="int8 has no gradient"):
            attempt()
    np.testing.assert_array_equal(int8.encode(TEXTS), before)
    runs = (
        tinyct.train("simcse", TEXTS, model=model, steps=2, precision="float32") for model in (int8, folder)
    )
    np.testing.assert_array_equal(*(run.model.encode(TEXTS) for run in runs))


def test_bfloat16_trains_close_to_float32(folder, monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", "off")  # the reference op, on any processor
    exact, rounded = (
        [step["loss"] for step in tinyct.train("simcse", TEXTS, model=folder, steps=4, precision=precision)]
        for precision in ("float32", "bfloat16")
    )
    assert exact != rounded
    np.testing.assert_allclose(rounded, exact, atol=0.01)


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_without_a_faster_path_it_says_so_once_and_uses_float32(precision, folder, monkeypatch):
    monkeypatch.delenv("TINYCT_KERNELS", raising=False)
    monkeypatch.setattr(backend, "_obstacle", lambda device: "the extra 'fast' is not installed")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        encoder = Encoder.load(folder, precision=precision)
        vectors = encoder.encode(TEXTS)
        encoder.to("cpu")
    assert [warning.category for warning in caught] == [TinyctWarning]
    assert "runs in float32 (the extra 'fast'" in str(caught[0].message)
    np.testing.assert_array_equal(vectors, Encoder.load(folder).encode(TEXTS))


def test_info_names_each_path():
    facts = describe_machine()
    assert [facts["int8"], facts["bfloat16"]] == [*map(backend.precision_path, ["int8", "bfloat16"])]


def test_int8_is_not_for_a_gpu():
    with pytest.raises(TinyctError, match="'int8' is for device 'cpu'"):
        backend.working_dtype("int8", "cuda")
