"""The uses of vectors against scikit-learn, on its bundled 8 x 8 digits."""

import numpy as np
import pytest
from sklearn import cluster, datasets, decomposition, linear_model, manifold, metrics, neighbors

from helpers import FixedVectors
from tinyct import tasks
from tinyct.tasks.embedding import unit_rows
from tinyct.tasks.evaluation import probe
from tinyct.tasks.evaluation.metrics import auroc, nmi

PIXELS, DIGITS = datasets.load_digits(return_X_y=True)
X = unit_rows(PIXELS.astype(np.float32))
TRAIN, TEST = slice(1000), slice(1000, None)


def test_softmax_regression_reaches_the_same_optimum():
    weights = probe.fit(X, DIGITS, 1e-3, np.zeros((65, 10)))
    theirs = linear_model.LogisticRegression(C=1 / (1e-3 * len(X)), tol=1e-8, max_iter=2000)
    np.testing.assert_allclose(weights[:-1].T, theirs.fit(X.astype(float), DIGITS).coef_, atol=0.03)


def test_the_probes_are_as_accurate():
    ours = tasks.probe(X[TRAIN], DIGITS[TRAIN], X[TEST], DIGITS[TEST])
    knn = neighbors.KNeighborsClassifier(200, weights=lambda d: np.exp((1 - d) / 0.07), metric="cosine")
    linear = linear_model.LogisticRegression(C=100, max_iter=2000)
    for name, model, tolerance in ("knn", knn, 1e-6), ("linear", linear, 1.5):
        accuracy = 100 * model.fit(X[TRAIN], DIGITS[TRAIN]).score(X[TEST], DIGITS[TEST])
        assert ours[name] == pytest.approx(accuracy, abs=tolerance)


def test_kmeans_and_nmi():
    ours = tasks.kmeans(X, 10)
    error = sum(X[ours == n].var(axis=0).sum() * np.sum(ours == n) for n in range(10))
    assert error == pytest.approx(cluster.KMeans(10, n_init=10, random_state=0).fit(X).inertia_, rel=0.01)
    assert nmi(ours, DIGITS) == pytest.approx(metrics.normalized_mutual_info_score(ours, DIGITS))


def test_outlier_scores_and_auroc():
    normal = X[TRAIN][DIGITS[TRAIN] < 5]
    theirs = neighbors.NearestNeighbors(n_neighbors=5, metric="cosine").fit(normal)
    np.testing.assert_allclose(tasks.outlier_scores(normal), theirs.kneighbors()[0][:, -1], atol=1e-6)
    scores, odd = tasks.outlier_scores(X[TEST], normal), DIGITS[TEST] >= 5
    np.testing.assert_allclose(scores, theirs.kneighbors(X[TEST])[0][:, -1], atol=1e-6)
    assert auroc(scores.round(2), odd) == pytest.approx(metrics.roc_auc_score(odd, scores.round(2)))


def test_ndcg():
    gains = np.random.default_rng(0).choice([0, 0, 0, 1, 3], (20, 50))
    rows = [
        (f"text {query}", f"text {20 + document}", int(gain))
        for (query, document), gain in np.ndenumerate(gains)
    ]
    encoder = FixedVectors(lambda texts: X[[int(text.split()[1]) for text in texts]], X.shape[1])
    ours = tasks.evaluate_retrieval(encoder, rows)
    assert ours["ndcg@10"] == pytest.approx(100 * metrics.ndcg_score(gains, X[:20] @ X[20:70].T, k=10))


@pytest.mark.parametrize("rows", [40, 400])
def test_pca(rows):
    ours, theirs = tasks.pca(X[:rows]), decomposition.PCA(2, svd_solver="full").fit_transform(X[:rows])
    np.testing.assert_allclose(ours, theirs * np.sign((ours * theirs).sum(axis=0)), atol=1e-4)


def test_tsne_keeps_neighbours_as_well():
    maps = tasks.tsne(X[:500]), manifold.TSNE(random_state=0).fit_transform(X[:500])
    ours, theirs = (manifold.trustworthiness(X[:500], points) for points in maps)
    assert ours > theirs - 0.002
