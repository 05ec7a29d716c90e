"""The examples that put tinyct inside other libraries."""

import enum
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from helpers import TEXTS, tiny_encoder

EXAMPLES = Path(__file__).parents[2] / "examples" / "integrations"
ENCODER = tiny_encoder()
ENCODER.prompts = {"query": "but ", "document": "then "}
PromptType = enum.Enum("PromptType", {"query": "query", "document": "document"}, type=str)  # as in MTEB


@pytest.fixture
def model(tmp_path):
    ENCODER.save(tmp_path / "model")
    return str(tmp_path / "model")


@pytest.mark.parametrize(("name", "words"), [("sklearn_pipeline", "Accuracy"), ("mteb_model", "dog sleeps")])
def test_it_runs(name, words, model, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, model])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out


def test_the_vectorizer_survives_clone_a_grid_search_and_pickle(model, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from sklearn_pipeline import TextVectorizer

    fitted = TextVectorizer(model).fit(TEXTS)
    expected = ENCODER.encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(fitted)).transform(np.array(TEXTS)), expected, atol=1e-6
    )
    with pytest.raises(NotFittedError):
        clone(fitted).transform(TEXTS)
    pipeline = make_pipeline(fitted, LogisticRegression())
    search = GridSearchCV(pipeline, {"textvectorizer__truncate_dim": [4, 16]}, cv=2, error_score="raise")
    search.fit(TEXTS, ["sleeps" in text for text in TEXTS])
    assert search.best_estimator_[-1].n_features_in_ == search.best_params_["textvectorizer__truncate_dim"]


@pytest.mark.parametrize("prompt_type", [None, *PromptType])
def test_the_mteb_model_takes_the_calls_that_mteb_makes(prompt_type, model):
    wrapped = runpy.run_path(str(EXAMPLES / "mteb_model.py"))["MTEBModel"](model, None, device=None)
    batches = [{"text": TEXTS[:5]}, {"text": TEXTS[5:]}]
    context = {"task_metadata": object(), "hf_split": "test", "hf_subset": "default", "batch_size": 32}
    vectors = wrapped.encode(batches, prompt_type=prompt_type, **context)
    expected = ENCODER.encode(TEXTS, prompt_name=prompt_type and prompt_type.value)
    np.testing.assert_allclose(vectors, expected, atol=1e-6)
    pairwise = wrapped.similarity_pairwise(vectors, vectors[::-1])
    np.testing.assert_allclose(pairwise, wrapped.similarity(vectors, vectors[::-1]).diagonal(), atol=1e-6)
