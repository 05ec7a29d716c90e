"""The keywords and methods that a script for sentence-transformers uses."""

import sys

import numpy as np
import pytest

import tinyct
from helpers import PIXELS, TEXTS, tiny_encoder
from tinyct import Encoder, Index, Tensor, TinyctError, TinyctWarning
from tinyct.models.pooling import Dense, Normalize
from tinyct.nn.layers import Linear


def test_a_unit_vector_that_is_cut_is_scaled_again(tmp_path):
    constant = Linear(64, 3)
    constant.weight = Tensor(np.zeros_like(constant.weight.data))
    constant.bias = Tensor(np.float32([3, 4, 12]))
    encoder = tiny_encoder()
    encoder.layers = [Dense(constant, "Identity"), Normalize()]
    encoder.save(tmp_path)
    np.testing.assert_allclose(encoder.encode("dog", truncate_dim=2), [3 / 13, 4 / 13], 1e-6)
    unit = encoder.encode("dog", truncate_dim=2, normalize_embeddings=True)
    np.testing.assert_allclose(unit, [0.6, 0.8], 1e-6)
    index = Index(Encoder.load(tmp_path, truncate_dim=2))
    index.add("dog")
    np.testing.assert_allclose(index._store.entries().vectors, [[0.6, 0.8]], 1e-6)
    assert index.search("cat")[0].score == pytest.approx(1)


def test_the_truncate_dim_of_a_call_overrules_the_models_for_that_call(tmp_path):
    whole = tiny_encoder()
    whole.save_pretrained(tmp_path)
    cut = Encoder.load(tmp_path, truncate_dim=8)
    for given, width in (16, 16), (99, 64), (None, 8):
        np.testing.assert_array_equal(cut.encode(TEXTS, truncate_dim=given), whole.encode(TEXTS)[:, :width])
    assert cut.get_embedding_dimension() == 8


def test_an_index_remembers_its_truncate_dim(tmp_path):
    whole = tiny_encoder()
    index = Index(whole.truncated(8))
    index.add(TEXTS)
    index.save(tmp_path)
    for encoder in None, whole:
        assert Index.load(tmp_path, encoder=encoder).search("dog") == index.search("dog")
    assert whole.truncate_dim is None
    with pytest.raises(TinyctError, match="have 8 values, so give that as truncate_dim"):
        Index.load(tmp_path, encoder=whole.truncated(9))


@pytest.mark.parametrize("width", [0, -1, 2.5, "8"])
def test_a_truncate_dim_that_is_no_count_is_refused(width):
    with pytest.raises(TinyctError, match="truncate_dim should be a whole number"):
        Encoder.load("never/fetched", truncate_dim=width)
    with pytest.raises(TinyctError, match="truncate_dim should be a whole number"):
        tiny_encoder().encode(TEXTS, truncate_dim=width)


@pytest.mark.parametrize("keyword", [{"truncate_dim": 2}, {"prompt_name": "query"}])
def test_a_model_of_images_refuses_what_is_for_text(keyword):
    with pytest.raises(TinyctError, match="is for a model of text"):
        tinyct.train("simclr", PIXELS, steps=0).model.encode(PIXELS, **keyword)


def test_prompts_go_by_role_or_by_name():
    encoder = tiny_encoder()
    encoder.prompts = {"query": "the ", "passage": "my ", "other": "a "}

    def assert_prompt(vectors, prompt):
        np.testing.assert_array_equal(vectors, encoder.encode(TEXTS, prompt=prompt))

    assert_prompt(encoder.encode_query(TEXTS), "the ")
    assert_prompt(encoder.encode_document(TEXTS), "my ")
    assert_prompt(encoder.encode_query(TEXTS, prompt=""), "")
    assert_prompt(encoder.encode_document(TEXTS, prompt_name="other"), "a ")
    with pytest.warns(TinyctWarning, match="prompt_name is ignored"):
        assert_prompt(encoder.encode(TEXTS, prompt="my ", prompt_name="other"), "my ")
    with pytest.raises(TinyctError, match="one of query, document, passage, other, not 'title'"):
        encoder.encode(TEXTS, prompt_name="title")


def test_vectors_may_come_as_a_list():
    encoder = tiny_encoder()
    vectors = encoder.encode(TEXTS, convert_to_numpy=False)
    assert isinstance(vectors, list)
    np.testing.assert_array_equal(vectors, encoder.encode(TEXTS))


def test_a_bar_shows_only_when_asked_for(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    tiny_encoder().encode(TEXTS)
    assert capsys.readouterr() == ("", "")
    tiny_encoder().encode(TEXTS, show_progress_bar=True)
    assert "0/12" in capsys.readouterr().err
