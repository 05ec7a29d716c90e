"""A vocabulary that is learned here keeps the marks that tell words apart."""

import unicodedata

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


@pytest.mark.parametrize(
    "objective", ["simcse", "bert", "roberta", "albert", "xlnet", "t5", "gpt", "skipgram", "glove", "elmo"]
)
def test_in_a_new_model_each_word_has_its_own_vector(objective):
    lines = [" ".join(WORDS[n:] + WORDS[:n]) + "." for n in range(len(WORDS))]
    model = tinyct.train(objective, lines, steps=0).model
    assert len(np.unique(model.encode(WORDS), axis=0)) == len(WORDS)


@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
@pytest.mark.parametrize("learned_as", ["NFC", "NFD"])
def test_a_letter_and_its_mark_give_the_same_ids_in_either_form(kind, learned_as, tmp_path):
    words = [*WORDS, "한국어"]
    Tokenizer.train([unicodedata.normalize(learned_as, word) for word in words], kind=kind).save(tmp_path)
    tokenizer = Tokenizer.load(tmp_path)
    composed, decomposed = (
        tokenizer.encode(unicodedata.normalize(x, " ".join(words))) for x in ("NFC", "NFD")
    )
    assert composed == decomposed and tokenizer.unk_id not in composed


@pytest.mark.parametrize("letters", ["กขคงจฉชซญดตถทนบปผพฟมยรลวสหอ", "ACGT"])
def test_long_runs_with_no_space_have_their_own_vectors(letters, tmp_path):
    sentences = ["".join(row) for row in np.random.default_rng(0).choice(list(letters), (20, 120))]
    model = tinyct.train("simcse", sentences, steps=0, out=tmp_path).model
    assert len(np.unique(tinyct.Encoder.load(tmp_path).encode(sentences), axis=0)) == 20
    assert model.tokenizer.unk_id not in model.tokenizer.encode(sentences[0] * 2000, 64)
