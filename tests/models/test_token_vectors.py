"""encode(output_value="token_embeddings")."""

import numpy as np
import pytest

from helpers import CORPUS, PIXELS, TEXTS, tiny_encoder
from tinyct import TinyctError, TinyctWarning, train

TOKENS = {"output_value": "token_embeddings"}


def test_each_text_gets_the_states_that_are_pooled_for_it():
    encoder = tiny_encoder()
    texts = ["", *TEXTS[:4], TEXTS[0]]
    found = encoder.encode(iter(texts), batch_size=2, prompt="now ", show_progress_bar=True, **TOKENS)
    assert [x.shape for x in found] == [(len(encoder.tokenizer.encode("now " + text)), 64) for text in texts]
    np.testing.assert_allclose([x.mean(0) for x in found], encoder.encode(texts, prompt="now "), atol=1e-5)
    assert found[1].dtype == np.float32 and not np.shares_memory(found[1], found[-1])
    np.testing.assert_allclose(encoder.encode("now " + texts[2], **TOKENS), found[2], atol=1e-5)
    assert encoder.encode([], **TOKENS) == []


def test_a_long_text_is_cut_with_a_warning_and_no_vector_is():
    with pytest.warns(TinyctWarning, match="truncated 1 of 1"):
        assert tiny_encoder().truncated(8).encode("dog " * 99, **TOKENS).shape == (32, 64)


def test_elmo_gives_a_vector_for_each_word_in_its_context():
    elmo = train("elmo", CORPUS, steps=0).model
    texts = ["the dog sleeps", "a strange dog eats apples"]
    a, b = elmo.encode(texts, **TOKENS)
    assert (len(a), len(b)) == (5, 7) and len(elmo.tokenizer.encode(texts[1])) > 7
    np.testing.assert_allclose([a.mean(0), b.mean(0)], elmo.encode(texts), atol=1e-5)
    assert np.abs(a[2] - b[3]).max() > 1e-3


@pytest.mark.parametrize("option", [{"normalize_embeddings": True}, {"truncate_dim": 8}, {"long": "mean"}])
def test_what_is_for_a_whole_texts_vector_is_refused(option):
    with pytest.raises(TinyctError, match=next(iter(option))):
        tiny_encoder().encode(TEXTS, **TOKENS, **option)


def test_other_outputs_and_images_are_refused():
    with pytest.raises(TinyctError, match="output_value is .* not None"):
        tiny_encoder().encode(TEXTS, output_value=None)
    with pytest.raises(TinyctError, match="for a model of text"):
        train("simclr", PIXELS, steps=0).model.encode(PIXELS, **TOKENS)
