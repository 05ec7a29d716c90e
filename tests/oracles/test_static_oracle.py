"""Static models give the vectors of model2vec and of sentence-transformers, and open there."""

import numpy as np
import pytest
import tokenizers
from model2vec import StaticModel
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from transformers import AutoModel

import tinyct
from helpers import TEXTS, UNSEEN, tiny_encoder
from tinyct import Encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VOCABULARIES = [MINILM, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
WORDS = "the Dog, internationally naïve ☃ 🦩 狗 [CLS] <s> (a) x.y it's -".split() + [" ", "\n", "𝔘" * 3]  # noqa: SIM905
RNG = np.random.default_rng(0)
PROBES = ["", " ", "☃", *(" ".join(RNG.choice(WORDS, RNG.integers(1, 30))) for _ in range(900))]
PROBES += [" ".join(TEXTS * 20), "☃ " * 700 + "dog"]


def vocabulary_and_table(name, rows=None):
    tokenizer = tokenizers.Tokenizer.from_pretrained(name)
    return tokenizer, RNG.standard_normal((rows or tokenizer.get_vocab_size(), 16), np.float32)


def assert_same(ours, theirs):
    for some in PROBES, PROBES[:40]:  # the kernels take the first, and NumPy the second
        np.testing.assert_allclose(ours.encode(some), theirs.encode(some), atol=1e-5)


@pytest.mark.parametrize("name", VOCABULARIES)
@pytest.mark.parametrize("max_length, normalize", [(512, True), (8, False), (None, False)])
def test_a_folder_of_model2vec(name, max_length, normalize, tmp_path):
    tokenizer, table = vocabulary_and_table(name)
    theirs = StaticModel(table, tokenizer, normalize=normalize, max_length=max_length)
    theirs.save_pretrained(tmp_path / "theirs")
    ours = Encoder.load(tmp_path / "theirs")
    assert_same(ours, theirs)
    ours.save(tmp_path / "ours")
    assert_same(ours, StaticModel.from_pretrained(tmp_path / "ours"))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_model2vecs_mapping_and_weights(dtype, tmp_path):
    tokenizer, table = vocabulary_and_table(MINILM, rows=50)
    count = tokenizer.get_vocab_size()
    more = {"token_mapping": RNG.integers(50, size=count), "weights": RNG.random(count)}
    StaticModel((table * 20).astype(dtype), tokenizer, normalize=True, **more).save_pretrained(tmp_path)
    assert_same(Encoder.load(tmp_path), StaticModel.from_pretrained(tmp_path))


@pytest.mark.parametrize("name", VOCABULARIES)
@pytest.mark.parametrize("truncates", [True, False])
def test_a_folder_of_sentence_transformers(name, truncates, tmp_path):
    tokenizer, table = vocabulary_and_table(name)
    tokenizer.enable_truncation(9) if truncates else tokenizer.no_truncation()
    theirs = SentenceTransformer(modules=[StaticEmbedding(tokenizer, table)], device="cpu")
    theirs.save(str(tmp_path / "theirs"))
    ours = Encoder.load(tmp_path / "theirs")
    assert_same(ours, theirs)
    ours.save(tmp_path / "ours")
    assert_same(ours, SentenceTransformer(str(tmp_path / "ours"), device="cpu"))


def test_a_student_opens_in_both(tmp_path):
    student = tinyct.train("distill", TEXTS, model=tiny_encoder(), steps=5, out=tmp_path / "a").model
    assert_same(student, SentenceTransformer(str(tmp_path / "a"), device="cpu"))
    np.testing.assert_allclose(
        StaticModel.from_pretrained(tmp_path / "a").encode(TEXTS), student.encode(TEXTS), atol=1e-5
    )

    tinyct.train("retrieval", list(zip(TEXTS, UNSEEN)), model=student, steps=2, topics=1, out=tmp_path / "b")
    assert_same(student, SentenceTransformer(str(tmp_path / "b"), device="cpu"))
    with pytest.raises(ValueError, match="Could not find"):  # it would leave the dense layer out
        StaticModel.from_pretrained(tmp_path / "b")


def test_a_student_with_layers_opens_in_sentence_transformers(tmp_path):
    student = tinyct.train("distill", TEXTS, model=MINILM, layers=2, steps=1, out=tmp_path).model
    theirs = SentenceTransformer(str(tmp_path), device="cpu")
    np.testing.assert_allclose(theirs.encode(TEXTS), student.encode(TEXTS), atol=1e-5)


def test_minilm_in_an_int8_folder_keeps_its_vectors_and_other_libraries_refuse_it(tmp_path):
    model = Encoder.load(MINILM)
    model.save(tmp_path, dtype="int8")
    texts = [*TEXTS, *PROBES[3:60]]
    assert (Encoder.load(tmp_path).encode(texts) * model.encode(texts)).sum(axis=1).mean() >= 0.999
    with pytest.raises(ValueError, match="tinyct-int8"):
        AutoModel.from_pretrained(tmp_path)
