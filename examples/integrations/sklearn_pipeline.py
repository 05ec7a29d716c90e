"""Use tinyct as a step of a scikit-learn Pipeline: python examples/integrations/sklearn_pipeline.py MODEL

The step turns texts into vectors, and a logistic regression classifies them.
"""

import argparse
from collections.abc import Iterable

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import tinyct

TOPICS = {
    "animals": [
        "the dog sleeps",
        "a cat eats fish",
        "the horse runs",
        "birds sing",
        "a fox hunts",
        "cows graze",
    ],
    "money": ["prices rose", "the bank lends", "shares fell", "taxes are due", "wages grew", "rent is high"],
}


class TextVectorizer(TransformerMixin, BaseEstimator):
    """Turns texts into unit vectors. `model` is a folder, or a name on the Hugging Face hub."""

    def __init__(self, model: str, truncate_dim: int | None = None) -> None:
        # `clone` rebuilds an estimator from its arguments, so they are only stored here, and `fit` loads.
        self.model = model
        self.truncate_dim = truncate_dim

    def fit(self, texts: Iterable[str], y: object = None) -> "TextVectorizer":
        self.encoder_ = tinyct.Encoder.load(self.model, truncate_dim=self.truncate_dim)
        return self

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        check_is_fitted(self)
        return self.encoder_.encode(texts, normalize_embeddings=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as sentence-transformers/all-MiniLM-L6-v2")
    pipeline = make_pipeline(TextVectorizer(parser.parse_args().model), LogisticRegression())
    texts = [text for topic in TOPICS for text in TOPICS[topic]]
    labels = [topic for topic in TOPICS for _ in TOPICS[topic]]
    scores = cross_val_score(pipeline, texts, labels, cv=3, error_score="raise")
    print(f"Accuracy over {len(scores)} folds: {scores.mean():.0%}")
