"""What the recipes save opens in sentence-transformers, and the classifier is scikit-learn's."""

import numpy as np
import pytest
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.linear_model import LogisticRegression

import tinyct
from helpers import ROWS, TEXTS
from tinyct import tasks, train

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
pytestmark = pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning")


@pytest.mark.parametrize(
    ("recipe", "rows", "settings"),
    [("retrieval", "pair", {"topics": 2, "matryoshka": [64]}), ("few-shot", "labelled text", {})],
)
def test_the_saved_encoder_gives_the_same_vectors(tmp_path, recipe, rows, settings):
    model = train(recipe, ROWS[rows], model=MODEL, steps=1, out=tmp_path, **settings).model
    theirs = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(model.encode(TEXTS), theirs, atol=1e-5)


def test_the_classifier_is_a_logistic_regression_on_the_vectors():
    labels = list("abc" * 4)
    model = train("few-shot", list(zip(TEXTS, labels)), model=MODEL, steps=0, names=False).model
    vectors = model.encode(TEXTS)
    theirs = LogisticRegression(C=10, tol=1e-8, max_iter=1000).fit(vectors, labels).predict_proba(vectors)
    ours = [list(found.scores.values()) for found in tasks.predict(model, TEXTS)]
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_fine_tuned_reranker_gives_the_same_scores(tmp_path):
    rows = [(a, b, n % 2) for n, (a, b) in enumerate(ROWS["pair"])]
    train("classify", rows, model="cross-encoder/ms-marco-MiniLM-L6-v2", steps=1, out=tmp_path)
    theirs = CrossEncoder(str(tmp_path), device="cpu").predict(ROWS["pair"])
    np.testing.assert_allclose(tinyct.CrossEncoder.load(tmp_path).predict(ROWS["pair"]), theirs, atol=1e-4)
