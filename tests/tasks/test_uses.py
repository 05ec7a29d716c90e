import itertools
import math
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

from helpers import TEXTS, FixedVectors, tiny_encoder
from tinyct import TinyctError, TinyctWarning, tasks
from tinyct.tasks.analysis import projection
from tinyct.tasks.analysis.kmeans import lloyd
from tinyct.tasks.analysis.outliers import threshold
from tinyct.tasks.analysis.plot import plot_history, plot_map
from tinyct.tasks.embedding import unit_rows
from tinyct.tasks.evaluation import probe
from tinyct.tasks.evaluation.metrics import auroc, nmi
from tinyct.tasks.search import knn


def blobs(sizes, noise=0.1, width=8, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    x = np.eye(width)[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), width))
    return x.astype(np.float32), labels


def on_a_circle(degrees):
    angles = np.radians(np.array([str(x).removesuffix(" degrees") for x in degrees], np.float32))
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def distances(x):
    return np.linalg.norm(x[:, None] - x, axis=2)


def test_retrieval_by_hand():
    # Query 0 ranks the documents 10, 20, 30, 90; query 80 ranks them 90, 30, 20, 10.
    rows = [("0", "10", 0), ("0", "20", 1), ("0", "30", 2), ("0", "30", 1), ("80", "90", 1), ("5", "10", 0)]
    rows = [(f"{query} degrees", f"{document} degrees", grade) for query, document, grade in rows]
    with pytest.warns(TinyctWarning, match="skipped 1 of 3 queries"):
        result = tasks.evaluate_retrieval(FixedVectors(on_a_circle, 2), rows, top=2)
    ndcg = (1 / math.log2(3)) / (2 + 1 / math.log2(3))
    expected = {"recall@1": 50, "recall@2": 75, "mrr@2": 75, "ndcg@2": 50 * (ndcg + 1)}
    assert result == pytest.approx(expected | {"queries": 2, "documents": 4})


def test_a_query_does_not_retrieve_itself():
    rows = [("0", "10"), ("10", "0"), ("80", "90"), ("80", "80")]
    rows = [(f"{query} degrees", f"{document} degrees") for query, document in rows]
    assert tasks.evaluate_retrieval(FixedVectors(on_a_circle, 2), rows)["recall@1"] == 100
    with pytest.raises(TinyctError, match="other than itself"):
        tasks.evaluate_retrieval(tiny_encoder(), [(text, text) for text in TEXTS])


def test_retrieval_uses_the_models_prompts():
    encoder = tiny_encoder()
    encoder.prompts = {"query": "the dog ", "document": "the "}
    rows = [("sleeps", "dog sleeps"), ("runs", "dog runs"), ("eats", "dog eats")]
    rows += [("sleeps", "sleeps.", 0), ("runs", "runs.", 0), ("eats", "eats.", 0)]
    assert tasks.evaluate_retrieval(encoder, [(*row, 1)[:3] for row in rows])["recall@1"] == 100


def test_a_linear_probe_fails_where_neighbours_succeed():
    x = on_a_circle([angle + shift for angle in (0, 90, 180, 270) for shift in range(10)])
    labels = ["a"] * 10 + ["b"] * 10 + ["a"] * 10 + ["b"] * 10
    result = tasks.probe(x[::2], labels[::2], x[1::2], labels[1::2])
    assert result["knn"] == 100 and result["linear"] <= 75


def test_a_probe_learns_nothing_from_the_test_set():
    (train, labels), (test, truth) = blobs([30, 20, 10], 0.5), blobs([20, 20, 20], 0.5, seed=1)
    for classify in probe.linear, probe.knn:
        guesses = classify(train, labels, test)
        assert np.mean(guesses == truth) > 0.6
        np.testing.assert_array_equal(classify(train, labels, np.vstack([test, 50 + test]))[:60], guesses)
    with pytest.warns(TinyctWarning, match="60 of 60 test rows"):
        assert tasks.probe(train, labels, test, truth + 3) == {"linear": 0, "knn": 0}


def test_one_near_neighbour_outvotes_many_far_ones():
    assert probe.knn(on_a_circle([0] + [60] * 50), np.array([0] + [1] * 50), on_a_circle([1])) == [0]


def test_kmeans_finds_small_clusters_and_numbers_them_by_size(monkeypatch):
    monkeypatch.setattr("tinyct.tasks.analysis.kmeans.BLOCK", 50)
    x, labels = blobs([3, 200, 2, 40, 5], 0.01)
    np.testing.assert_array_equal(tasks.kmeans(x, 5), np.array([3, 0, 4, 1, 2])[labels])
    assert tasks.kmeans(np.ones((4, 2)), 3).tolist() == [0] * 4


def test_the_squared_error_never_rises_and_no_cluster_stays_empty():
    x, _ = blobs([100, 100], 1)
    steps = list(lloyd(x, np.vstack([x[:3], 100 + x[:3]])))
    assert len(steps) > 5 and all(a >= b for (a, _), (b, _) in itertools.pairwise(steps))
    error, assigned = steps[-1]
    assert set(assigned) == set(range(6))
    assert error == pytest.approx(
        sum(x[assigned == n].var(axis=0).sum() * sum(assigned == n) for n in range(6))
    )


def test_nmi_by_hand():
    assert nmi("aabb", "yyxx") == 1 and nmi("aabb", "xyxy") == nmi("aabb", "xxxx") == pytest.approx(0)
    assert nmi("aabb", "wxyz") == pytest.approx(2 / 3)


def test_auroc_is_the_chance_of_outscoring_with_ties_as_half():
    scores, odd = np.random.default_rng(0).integers(0, 5, 40), np.arange(40) % 3 == 0
    assert auroc(scores, odd) == pytest.approx(np.mean(np.sign(scores[odd, None] - scores[~odd]) + 1) / 2)


def test_an_outlier_is_not_its_own_neighbour():
    x = on_a_circle([0, 1, 2, 3, 4, 5, 65])
    assert tasks.outlier_scores(x, neighbours=1)[-1] == pytest.approx(0.5)
    assert tasks.outlier_scores(3 * x[-1:], x[:-1]) == pytest.approx(1 - math.cos(math.radians(64)))
    assert tasks.outlier_scores(x[-2:]) == pytest.approx([0.5, 0.5])


def test_one_in_twenty_new_normal_rows_is_above_the_threshold():
    normal, new = blobs([2000], 0.3)[0], blobs([2000], 0.3, seed=1)[0]
    assert 0.03 < np.mean(tasks.outlier_scores(new, normal) > threshold(normal, 5)) < 0.07


@pytest.mark.parametrize("rows", [1, 2, 10, 50])
def test_pca_preserves_distances_in_a_plane(rows):
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(rows, 2)) * [1, 3]
    points = tasks.pca(flat @ np.linalg.qr(rng.normal(size=(20, 2)))[0].T + 5)
    np.testing.assert_allclose(distances(points), distances(flat), atol=1e-3)
    assert points[:, 0].var() >= points[:, 1].var()


def test_the_tsne_gradient_is_that_of_the_divergence(monkeypatch):
    monkeypatch.setattr(projection, "BLOCK", 100)
    p, near = projection.affinities(unit_rows(blobs([15, 15], 0.5)[0]), 4)
    np.testing.assert_allclose(np.exp(-(p * np.log(p + 1e-30)).sum(axis=1)), 4, rtol=1e-4)
    dense = np.zeros((30, 30))
    np.put_along_axis(dense, near, p, 1)

    def divergence(y):
        w = 1 / (1 + distances(y) ** 2)
        return -np.sum((dense + dense.T) / 60 * np.log(w / (w.sum() - 30)))

    y, direction = np.random.default_rng(0).normal(size=(2, 30, 2))
    slope = (divergence(y + 1e-5 * direction) - divergence(y - 1e-5 * direction)) / 2e-5
    assert np.vdot(projection.kl_gradient(y, p, near), direction) == pytest.approx(slope, rel=1e-4)


def test_tsne_parts_clusters_that_pca_mixes():
    x, labels = blobs([12] * 12, 0.12, width=12)
    nearest = [distances(points).argsort(axis=1)[:, 1] for points in (tasks.tsne(x), tasks.pca(x))]
    assert np.mean(labels[nearest[0]] == labels) > 0.97 > np.mean(labels[nearest[1]] == labels)
    for few in np.ones((9, 3)), x[:2], x[:4], np.tile(x[:2], (9, 1)):
        assert np.isfinite(tasks.tsne(few)).all()
    assert tasks.tsne(np.random.default_rng(0).normal(size=(12, 16))).std(axis=0).min() > 0.5


def test_no_matrix_of_all_pairs_is_made(monkeypatch):
    monkeypatch.setattr(knn, "BLOCK", 2**16)
    monkeypatch.setattr(projection, "STEPS", 1)
    x, _ = blobs([4000], 1)
    tracemalloc.start()
    try:
        tasks.outlier_scores(x), tasks.pca(x), tasks.tsne(x, perplexity=5)
        assert tracemalloc.get_traced_memory()[1] < 4000 * 4000 / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: tasks.kmeans(TEXTS, 2), "encode texts first"),
        (lambda: tasks.kmeans(np.eye(3), 4), "4 clusters of 3 rows"),
        (lambda: tasks.pca([[1, 2], [3]]), "one width"),
        (lambda: tasks.pca([1, 2]), "shape"),
        (lambda: tasks.tsne([[1, np.nan]]), "NaN"),
        (lambda: tasks.tsne(np.eye(9), perplexity=0), "perplexity"),
        (lambda: tasks.outlier_scores(np.eye(3), np.eye(4)), r"\(rows, 3\)"),
        (lambda: tasks.outlier_scores([[1, 2]]), "at least two"),
        (lambda: tasks.probe(np.eye(2), "aa", np.eye(2), "ab"), "different training labels"),
        (lambda: tasks.probe(np.eye(2), "ab", np.eye(2), "a"), "one label for each"),
        (lambda: tasks.evaluate_sts("model", [("a", "b", 1), ("a", "c", 2)]), "Encoder"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(TinyctError, match=cause):
        call()


def written(path):
    return {element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_labels_stay_text_in_a_picture(tmp_path):
    labels = ["$5 to $10", r"$\nosuch{$", "_hidden", "<b>&", "狗", "a\0b", ""]
    plot_map(on_a_circle(range(7)), labels, "$x^$", tmp_path / "a.svg")
    assert written(tmp_path / "a.svg") == {*labels[:5], "a b", "(other)", "$x^$"}
    assert sys.modules["matplotlib"].rcParams["text.parse_math"] and "matplotlib.pyplot" not in sys.modules


def test_a_history_has_a_panel_for_each_curve_that_it_holds(tmp_path):
    records = [{"step": 0, "alignment": 1, "uniformity": -1}, {"step": 1, "loss": 2.0}]
    for some, titles in (records, {"Loss", "Alignment", "Uniformity"}), ([], {"Loss"}):
        plot_history(some, tmp_path / "a.svg")
        assert {text.split()[0] for text in written(tmp_path / "a.svg") if text[0].isalpha()} == {
            *titles,
            "Step",
        }
