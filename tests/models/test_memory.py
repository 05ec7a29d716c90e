"""A loaded XLNet reads a long text in chunks, each with a memory of the last."""

import numpy as np
import pytest

from helpers import tiny_encoder
from tinyct import Encoder, TinyctError
from tinyct.models.checkpoints import families

CHUNK = 4  # tokens of text


@pytest.fixture(params=[families.XLNET, families.T5], ids=["xlnet", "t5"])
def model(request, tmp_path):
    tiny_encoder(family=request.param, head_size=0).save(tmp_path)
    model = Encoder.load(tmp_path)
    model.max_seq_length = CHUNK + 2
    return model


def states(model, first_word):
    text = " ".join([first_word] + ["the"] * (5 * CHUNK - 1))
    found = model.encode(text, output_value="token_embeddings", long="memory")
    assert len(found) == len(model.tokenizer.encode(text)) == 5 * CHUNK + 2
    return found[1:-1].reshape(5, -1)


def test_each_layer_reaches_one_chunk_further_back(model):
    changed = (states(model, "dog") != states(model, "cat")).any(axis=1)
    assert changed.tolist() == [True, True, True, False, False]  # two layers


def test_a_text_that_fits_is_read_as_ever_and_a_longer_one_is_not_read_as_apart(model):
    short, long = "the dog", "the dog runs home but the cat sleeps"
    with_memory, apart = (model.encode([short, long, ""], long=way) for way in ("memory", "mean"))
    np.testing.assert_allclose(with_memory[[0, 2]], apart[[0, 2]], atol=1e-5)
    assert abs(with_memory[1] - apart[1]).max() > 1e-2
    assert np.linalg.norm(model.encode(long, long="memory", normalize_embeddings=True)) == pytest.approx(1)


def test_a_model_with_absolute_positions_is_refused():
    with pytest.raises(TinyctError, match="relative positions"):
        tiny_encoder().encode("the dog", long="memory")
