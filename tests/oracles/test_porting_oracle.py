"""A script for sentence-transformers gives the same results once its import and loading lines are changed."""

import numpy as np
import pytest
import sentence_transformers
import transformers
from test_checkpoints_oracle import BERTISH, save_small

import tinyct
from helpers import ROWS, TEXTS, tiny_encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MS_MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "Which animal eats fruit?"


def searching(load, name, folder):
    model = load(name, truncate_dim=48, device="cpu", token=False)
    documents = model.encode_document(TEXTS, batch_size=4, show_progress_bar=False, convert_to_numpy=True)
    yield model.similarity(model.encode_query(QUERY), documents)
    yield model.encode(TEXTS, prompt_name="query", truncate_dim=56, normalize_embeddings=True)
    yield [vector.tolist() for vector in model.encode(TEXTS, convert_to_numpy=False)]
    yield model.get_embedding_dimension()
    model.save_pretrained(str(folder))
    yield load(str(folder)).encode(QUERY)


def reranking(load, name, folder):
    model = load(name, max_length=16, device="cpu")
    yield model.predict(ROWS["pair"], batch_size=4, show_progress_bar=False)
    yield model.predict(ROWS["pair"][0])
    yield model.predict(ROWS["pair"], apply_softmax=True)
    if model.num_labels == 1:
        ranked = model.rank(QUERY, TEXTS[1::3], top_k=3, return_documents=True)
        yield [(each["corpus_id"], each["score"], TEXTS.index(each["text"])) for each in ranked]
    model.save_pretrained(str(folder))
    yield load(str(folder)).predict(ROWS["pair"])


def assert_ports(script, ours, theirs, name, folder):
    results = zip(script(ours, name, folder / "ours"), script(theirs, name, folder / "theirs"), strict=True)
    for found, expected in results:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("prompts", [None, {"query": "the dog ", "document": "my "}])
def test_a_script_that_searches(prompts, tmp_path):
    name = MINILM
    if prompts:
        name = str(tmp_path / "model")
        encoder = tiny_encoder()
        encoder.prompts = prompts
        encoder.save(name)
    assert_ports(searching, tinyct.Encoder.load, sentence_transformers.SentenceTransformer, name, tmp_path)


@pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning")
@pytest.mark.parametrize("labels", [None, 1, 3])
def test_a_script_that_reranks(labels, tmp_path):
    name = MS_MARCO
    if labels:  # a small model that states no activation
        name = str(tmp_path / "model")
        settings = BERTISH | {"num_labels": labels}
        save_small(transformers.BertForSequenceClassification, settings, tmp_path / "model")
    assert_ports(reranking, tinyct.CrossEncoder.load, sentence_transformers.CrossEncoder, name, tmp_path)


def test_a_real_cross_encoder_on_pairs_that_are_cut_and_after_a_save(tmp_path):
    long = " ".join(TEXTS * 8)
    pairs = [(QUERY, long), (long, TEXTS[2]), (long, long[7:]), (QUERY, ""), *((QUERY, x) for x in TEXTS)]
    ours = tinyct.CrossEncoder.load(MS_MARCO)
    with pytest.warns(tinyct.TinyctWarning, match="truncated 3 of 16 texts to 512 tokens"):
        scores = ours.predict(pairs)
    ours.save(tmp_path)
    for name in MS_MARCO, str(tmp_path):
        expected = sentence_transformers.CrossEncoder(name, device="cpu").predict(pairs, batch_size=4)
        np.testing.assert_allclose(scores, expected, atol=1e-3, rtol=0)
