from unittest import mock

import numpy as np
import pytest

import tinyct
from helpers import PIXELS, ROWS, TEXTS, tiny_cross_encoder, tiny_encoder
from tinyct import CrossEncoder, TinyctError, TinyctWarning, tasks
from tinyct.models import sequence_classification

PAIRS = ROWS["pair"]


@pytest.fixture(scope="module")
def reranker():
    return tiny_cross_encoder()


def test_one_label_gives_the_sigmoid_that_predict_gives(reranker):
    scores = reranker.predict(PAIRS)
    assert scores.shape == (11,) and scores.dtype == np.float32
    np.testing.assert_allclose(scores, [each.score for each in tasks.predict(reranker.encoder, PAIRS)], 1e-5)
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-reranker.logits(PAIRS))), 1e-5)
    np.testing.assert_allclose(reranker.predict(np.array(PAIRS), batch_size=2), scores, 1e-5)
    assert reranker.predict(PAIRS[3]) == pytest.approx(scores[3], 1e-5)
    assert reranker.predict(iter(PAIRS), convert_to_numpy=False) == scores.tolist()
    assert reranker.predict([]).shape == (0,) and reranker.rank("dog", []) == []


def test_several_labels_give_their_logits_and_cannot_rank():
    model = CrossEncoder(tinyct.train("classify", ROWS["labelled pair"], model=tiny_encoder(), steps=1).model)
    assert model.logits(PAIRS).shape == (11, 3)
    np.testing.assert_array_equal(model.predict(PAIRS), model.logits(PAIRS))
    expected = [list(each.scores.values()) for each in tasks.predict(model.encoder, PAIRS)]
    np.testing.assert_allclose(model.predict(PAIRS, apply_softmax=True), expected, 1e-5)
    with pytest.raises(TinyctError, match="one score for a pair, and this model gives 3"):
        model.rank("dog", TEXTS)


def test_a_saturated_sigmoid_ties_nothing(reranker):
    with mock.patch.object(CrossEncoder, "logits", return_value=np.float32([-3, 18, 20])):
        ranked = reranker.rank("dog", ["a", "b", "c"])
    assert [each["corpus_id"] for each in ranked] == [2, 1, 0]
    assert [each["score"] for each in ranked] == [1, 1, pytest.approx(0.047426, abs=1e-6)]


def test_the_document_is_segment_1(reranker):
    with mock.patch.object(
        sequence_classification, "class_logits", wraps=sequence_classification.class_logits
    ) as run:
        reranker.rank("the dog", ["a small cat"])
    batch = run.call_args.args[1]
    decode = reranker.encoder.tokenizer.decode
    texts = [decode(batch.ids[batch.segments == n].tolist(), skip_special_tokens=True) for n in (0, 1)]
    assert texts == ["the dog", "a small cat"]


def test_rank_sorts_the_scores_and_equal_documents_keep_their_order(reranker):
    documents = [*TEXTS, TEXTS[2]]
    scores = reranker.predict([("dog", text) for text in documents])
    order = np.argsort(-scores, kind="stable").tolist()
    assert reranker.rank("dog", documents) == [{"corpus_id": n, "score": scores[n]} for n in order]
    best = reranker.rank("dog", iter(documents), top_k=2, return_documents=True)
    assert [each["text"] for each in best] == [documents[n] for n in order[:2]]


def test_a_saved_model_keeps_its_scores_and_its_length(reranker, tmp_path):
    reranker.save(tmp_path)
    np.testing.assert_allclose(CrossEncoder.load(tmp_path, threads=1).predict(PAIRS), reranker.predict(PAIRS))
    CrossEncoder.load(tmp_path, max_length=8).save_pretrained(tmp_path)
    with pytest.warns(TinyctWarning, match="truncated 11 of 11 texts to 8 tokens"):
        CrossEncoder.load(tmp_path).predict(PAIRS)


@pytest.mark.parametrize(
    "objective, rows, cause",
    [
        ("simcse", TEXTS, "no cross-encoder: it has no classifier"),
        ("classify", ROWS["labelled text"], "no cross-encoder: its classifier takes single texts"),
        ("simclr", PIXELS, "reads images"),
    ],
)
def test_another_kind_of_model_is_refused(objective, rows, cause, tmp_path):
    tinyct.train(objective, rows, steps=0).model.save(tmp_path / "other")
    with pytest.raises(TinyctError, match=f"other: this model .*{cause}"):
        CrossEncoder.load(tmp_path / "other")


@pytest.mark.parametrize("pairs", ["ab", TEXTS, [("a", "b", "c")], [("a", None)], [("a", "b"), "ab"], 3])
def test_what_is_no_pair_is_refused(reranker, pairs):
    with pytest.raises(TinyctError, match="pairs of texts"):
        reranker.predict(pairs)


def test_one_document_alone_is_refused(reranker):
    with pytest.raises(TinyctError, match="documents should be a list of texts"):
        reranker.rank("dog", "a cat")
