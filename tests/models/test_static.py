"""Static models: their folders, their fast path, and training them."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyct
from helpers import ROWS, TEXTS, UNSEEN, allowing, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, tasks
from tinyct.io.storage.safetensors import write_safetensors
from tinyct.models.static import encoder as static

TOKENIZER = tinyct.Tokenizer.train([*TEXTS, "a, b | c = d! é ≠ [x] 狗"] * 2, 150)
TABLE = np.random.default_rng(0).standard_normal((TOKENIZER.vocab_size, 64), np.float32)
DOG, CAT, UNKNOWN = (TOKENIZER.id_of(token) for token in ("dog", "cat", "[UNK]"))


def folder_of(path, weights, config=None, truncation=None):
    """With a `config` it is model2vec's, and otherwise sentence-transformers'."""
    TOKENIZER.save(path)
    steps = json.loads((path / "tokenizer.json").read_text(encoding="utf-8"))
    (path / "tokenizer.json").write_text(json.dumps(steps | {"truncation": truncation}))
    module = {"idx": 0, "name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"}
    (path / "modules.json").write_text(json.dumps([module]))
    if config is not None:
        (path / "config.json").write_text(json.dumps(config))
    write_safetensors(path / "model.safetensors", weights)
    return path


@pytest.fixture
def model(tmp_path):
    return Encoder.load(folder_of(tmp_path / "static", {"embedding.weight": TABLE}))


def test_a_text_is_the_mean_of_its_tokens_and_an_empty_one_is_zero(model):
    expected = [TABLE[[DOG, CAT, CAT]].mean(0), TABLE[[DOG, UNKNOWN]].mean(0), np.zeros(64)]
    texts = ["Dog cat cat", "dog ☃", " "]
    np.testing.assert_allclose(model.encode(texts), expected, atol=1e-6)
    np.testing.assert_allclose(model(texts).data, expected, atol=1e-6)
    np.testing.assert_allclose(model.encode("cat " * 5000 + "dog"), TABLE[CAT], atol=1e-3)


def test_model2vec_drops_unknown_tokens_and_applies_its_mapping_and_weights(tmp_path):
    mapping, weights = np.arange(len(TABLE)) % 7, np.linspace(1, 2, len(TABLE))
    arrays = {"embeddings": TABLE[:7], "mapping": mapping, "weights": weights}
    model = Encoder.load(folder_of(tmp_path, arrays, {"normalize": True}))
    expected = sum(TABLE[n % 7] * weights[n] for n in (DOG, CAT))
    np.testing.assert_allclose(model.encode("dog ☃ cat"), expected / np.linalg.norm(expected), atol=1e-6)
    assert not model.encode("☃").any()


@pytest.mark.parametrize("name", ["embeddings", "embedding.weight"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_a_saved_model_keeps_its_librarys_rules(name, dtype, tmp_path):
    config = {"max_length": 4} if name == "embeddings" else None
    model = Encoder.load(
        folder_of(tmp_path / "a", {name: TABLE}, config, {"max_length": 2, "direction": "Right"})
    )
    model.save(tmp_path / "b", dtype=dtype)
    kept = [DOG, CAT] if config else [DOG, UNKNOWN]
    for each in model, Encoder.load(tmp_path / "b"):
        with pytest.warns(TinyctWarning, match="truncated 1 of 1"):
            np.testing.assert_allclose(each.encode("dog ☃ cat ☃ dog"), TABLE[kept].mean(0), atol=0.02)


@pytest.mark.parametrize(
    "weights, words",
    [
        ({"embeddings": TABLE[:5]}, "cannot serve"),
        ({"embeddings": TABLE[:5], "mapping": np.arange(len(TABLE))}, "one of the 5 rows"),
        ({"embeddings": TABLE, "weights": np.ones(3)}, "one number for each"),
        ({"embeddings": TABLE, "bias": np.ones(3)}, "has one table"),
        ({"embedding.weight": TABLE * np.nan}, "not finite"),
    ],
)
def test_a_damaged_folder_is_refused(weights, words, tmp_path):
    with pytest.raises(TinyctError, match=words):
        Encoder.load(folder_of(tmp_path, weights, {}))


PIECES = [*"the dog,.|=![] \t\n\0é狗☃\u0338\u0301\ud800", "[MASK]", "[x]", "sleeps", "x" * 40, " "]


@pytest.mark.parametrize("config", [None, {"max_length": 6}])
def test_the_kernels_give_the_vectors_of_the_plain_path(config, tmp_path, monkeypatch):
    pytest.importorskip("numba")
    model = Encoder.load(folder_of(tmp_path, {"embeddings" if config else "embedding.weight": TABLE}, config))
    monkeypatch.setattr(static, "KERNEL_CHARS", 0)

    @given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1))
    def check(texts):
        for some in texts, [text.replace("\0", "") for text in texts]:
            np.testing.assert_allclose(model.encode(some), model(some).data, atol=1e-5)

    check()
    assert model.tokenizer._word_caches.own.count > 10  # so the cache was used


def test_a_cache_that_fills_up_starts_again(model, monkeypatch):
    kernels = pytest.importorskip("tinyct_kernels.cpu.static")
    monkeypatch.setattr(static, "KERNEL_CHARS", 0)
    monkeypatch.setattr(kernels, "PIECE", 64)
    monkeypatch.setattr(kernels, "WORDS", 128)
    texts = [f"{n} dog{n}, cat{n * n}" for n in range(600)]
    for some in texts, [*texts[:9], "dog " * 99]:
        np.testing.assert_allclose(model.encode(some), model(some).data, atol=1e-5)


def test_threads_and_copies_get_the_same_vectors(model):
    texts = [f"{n} {text}" for n, text in enumerate(TEXTS * 200)]
    expected = model.encode(texts)
    with ThreadPoolExecutor(3) as threads:
        models = [model, model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
        for vectors in threads.map(lambda each: each.encode(texts), models):
            np.testing.assert_array_equal(vectors, expected)
    with pytest.raises(TinyctError, match="should be a str"):
        model.encode([*texts, 7])


@pytest.mark.parametrize("topics", [0, 1])
def test_retrieval_teaches_it_and_its_index_opens_again(model, topics, tmp_path):
    pairs = list(zip(TEXTS[::2], TEXTS[1::2]))
    before = tasks.evaluate_retrieval(model, pairs)["ndcg@10"]
    tinyct.train("retrieval", pairs, model=model, steps=60, average=0, topics=topics, out=tmp_path / "out")
    assert before < 70 and tasks.evaluate_retrieval(model, pairs)["ndcg@10"] > 95
    np.testing.assert_array_equal(Encoder.load(tmp_path / "out").encode(TEXTS), model.encode(TEXTS))
    index = tinyct.Index(model)
    index.add(TEXTS)
    index.save(tmp_path / "index")
    assert tinyct.Index.load(tmp_path / "index").search(TEXTS[3])[0].row == 3


@allowing("is dropped")
def test_few_shot_gives_it_a_classifier_that_is_saved(model, tmp_path):
    tinyct.train("few-shot", ROWS["labelled text"], model=model, out=tmp_path / "out")
    assert tasks.evaluate_classifier(Encoder.load(tmp_path / "out"), ROWS["labelled text"])["accuracy"] == 100
    tinyct.train(
        "retrieval", list(zip(TEXTS, UNSEEN)), model=model, steps=1, out=tmp_path / "out", overwrite=True
    )
    assert not Encoder.load(tmp_path / "out").heads


@pytest.mark.parametrize(
    "objective, settings, words",
    [("classify", {}, "is a static model"), ("few-shot", {"pooling": "cls"}, "mean")],
)
def test_what_its_folder_cannot_hold_is_refused(model, objective, settings, words):
    with pytest.raises(TinyctError, match=words):
        tinyct.train(objective, ROWS["labelled text"], model=model, **settings)


def test_it_can_replace_a_transformer_in_its_folder_and_be_replaced(model, tmp_path):
    for each in tiny_encoder(), model, tiny_encoder():
        each.save(tmp_path / "out")
        np.testing.assert_array_equal(Encoder.load(tmp_path / "out").encode(TEXTS), each.encode(TEXTS))
