"""A folder that is saved in int8."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

import tinyct
from helpers import CORPUS, PIXELS, TEXTS, tiny_cross_encoder, tiny_encoder
from tinyct import CrossEncoder, Encoder, TinyctError, backend, tasks
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors

needs_kernels = pytest.mark.skipif(not backend.has_int8_kernels("cpu"), reason="needs the int8 kernels")


def wide():
    model = tiny_encoder(width=256, intermediate_size=1024, layers=6, heads=4)
    for p in model.parameters():
        p.data *= np.float32(0.3 if p.data.ndim == 2 else 1)
    return model


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def size(folder):
    return (folder / "model.safetensors").stat().st_size


@pytest.mark.parametrize("precision", [None, "float32"])
def test_it_is_a_quarter_of_the_size_and_gives_nearly_the_same_vectors(precision, tmp_path):
    model = wide()
    model.save(tmp_path / "whole")
    model.save(tmp_path / "small", dtype="int8")
    assert size(tmp_path / "small") < 0.27 * size(tmp_path / "whole")
    small = Encoder.load(tmp_path / "small", precision=precision)
    assert small.precision == (precision or ("int8" if backend.has_int8_kernels("cpu") else "float32"))
    vectors = small.encode(TEXTS)
    assert cosines(vectors, model.encode(TEXTS)).mean() > 0.999

    small.save(tmp_path / "again", dtype="int8")  # a second rounding loses nothing more
    again = Encoder.load(tmp_path / "again", precision="float32").state_dict()
    for name, values in small.state_dict().items():
        np.testing.assert_allclose(again[name], values, atol=1e-6)


@needs_kernels
def test_opening_it_never_holds_the_weights_in_float32(tmp_path):
    wide().save(tmp_path, dtype="int8")
    Encoder.load(tmp_path).encode(TEXTS)  # the kernels are compiled
    tracemalloc.start()
    model = Encoder.load(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.7 * 4 * sum(x.size for x in model.state_dict().values())
    assert not isinstance(model.transformer.tokens.weight.data, np.ndarray)
    assert not isinstance(model.transformer.blocks[0].mlp.up.weight.data, np.ndarray)


def test_without_kernels_it_opens_in_float32(tmp_path, monkeypatch):
    tiny_encoder().save(tmp_path, dtype="int8")
    monkeypatch.setenv("TINYCT_KERNELS", "off")
    model = Encoder.load(tmp_path)
    assert model.precision == "float32" and all(type(x) is np.ndarray for x in model.state_dict().values())


def test_it_trains_is_indexed_and_is_saved_in_float32_again(tmp_path):
    tiny_encoder().save(tmp_path / "small", dtype="int8")
    model = Encoder.load(tmp_path / "small")
    index = tinyct.Index(model)
    index.add(TEXTS)
    index.save(tmp_path / "index")
    for encoder in None, model:
        assert tinyct.Index.load(tmp_path / "index", encoder=encoder).search(TEXTS[3])[0].row == 3
    config = json.loads((tmp_path / "index/encoder/config.json").read_text())
    assert (config["model_type"], config["tinyct_format"], "tinyct_int8_of" in config) == ("bert", 2, False)
    by_path = tinyct.train("simcse", TEXTS, model=tmp_path / "small", steps=2)
    assert by_path == tinyct.train("simcse", TEXTS, model=model, steps=2, precision="float32")


def test_it_keeps_its_heads(tmp_path):
    ranker = tiny_cross_encoder()
    ranker.save(tmp_path / "ranker", dtype="int8")
    pairs = list(zip(TEXTS, TEXTS[1:]))
    np.testing.assert_allclose(
        CrossEncoder.load(tmp_path / "ranker").predict(pairs), ranker.predict(pairs), atol=0.03
    )


@pytest.mark.parametrize("objective", ["gpt", "t5", "xlnet", "albert", "elmo"])
def test_every_kind_of_text_model_opens_again(objective, tmp_path):
    model = tinyct.train(objective, CORPUS, steps=2).model
    model.save(tmp_path, dtype="int8")
    small = Encoder.load(tmp_path)
    assert cosines(small.encode(TEXTS), model.encode(TEXTS)).min() > 0.995
    if objective == "gpt":
        assert tasks.generate(small, "the dog", max_tokens=3, greedy=True)


def test_in_float32_it_can_be_pickled(tmp_path):
    tiny_encoder().save(tmp_path, dtype="int8")
    model = Encoder.load(tmp_path, precision="float32")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).encode(TEXTS), model.encode(TEXTS))


@pytest.mark.parametrize(
    "damage, words", [(lambda x: x[:1], "do not match"), (lambda x: x * np.nan, "not finite")]
)
def test_damaged_scales_are_refused(damage, words, tmp_path):
    tiny_encoder().save(tmp_path, dtype="int8")
    arrays, _ = read_safetensors(tmp_path / "model.safetensors")
    name = next(name for name in arrays if name.endswith(".scales"))
    write_safetensors(tmp_path / "model.safetensors", arrays | {name: damage(arrays[name])})
    with pytest.raises(TinyctError, match=words):
        Encoder.load(tmp_path)


def test_a_model_of_images_is_refused(tmp_path):
    with pytest.raises(TinyctError, match="for models of text"):
        tinyct.train("simclr", PIXELS, steps=0).model.save(tmp_path, dtype="int8")
