"""A vocabulary that is learned here keeps the marks that tell words apart."""

import numpy as np
import pytest

import tinyct
from tinyct import Tokenizer

ALIKE = ["कुल कल", "パン ハン バン", "ป่า ป้า ปา", "má mà mạ ma", "côte côté", "мой мои", "عَلم عِلم", "கல் கல"]
WORDS = " ".join(ALIKE).split()


@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
@pytest.mark.parametrize("lowercase", [None, False, True])
def test_each_word_is_decoded_as_it_was_written(kind, lowercase, tmp_path):
    Tokenizer.train(WORDS, kind=kind, lowercase=lowercase).save(tmp_path)
    tokenizer = Tokenizer.load(tmp_path)
    for text in *WORDS, " ".join(WORDS):
        assert tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True) == text


@pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning")
@pytest.mark.parametrize(
    "objective", ["simcse", "bert", "roberta", "albert", "xlnet", "t5", "gpt", "skipgram", "glove", "elmo"]
)
def test_in_a_new_model_each_word_has_its_own_vector(objective):
    lines = [" ".join(WORDS[n:] + WORDS[:n]) + "." for n in range(len(WORDS))]
    model = tinyct.train(objective, lines, steps=0).model
    assert len(np.unique(model.encode(WORDS), axis=0)) == len(WORDS)
