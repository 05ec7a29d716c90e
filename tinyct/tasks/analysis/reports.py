"""The clusters, outliers and 2-D projection of a file of texts or images, scored by any labels it has."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct import backend
from tinyct.data.examples import load_examples
from tinyct.data.images import holds_images, load_images
from tinyct.data.labels import check_labels
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.reader import Source, read_labelled
from tinyct.io.tables.cells import as_label
from tinyct.models.encoder import Encoder
from tinyct.tasks.analysis.kmeans import check_clusters, kmeans, typical_rows
from tinyct.tasks.analysis.outliers import outlier_labels, outlier_scores, threshold
from tinyct.tasks.analysis.projection import pca, tsne
from tinyct.tasks.embedding import embed
from tinyct.tasks.evaluation.metrics import auroc, nmi

METHODS = {"pca": "PCA", "tsne": "t-SNE"}
TSNE_ROWS = 5000  # its time grows with the square of the rows


def load_labelled(path: str, required: bool, **read_options: Any) -> list[tuple[Any, ...]]:
    """Return each text or image of a file with its label. Unless labels are `required`, one may be empty."""
    if holds_images(path):
        return [(image, image.label) for image in load_images(path, required, **read_options)]
    if required:
        return load_examples(path, ("labelled text",), **read_options)
    return list(read_labelled(Source(path, **read_options)))


class Rows(NamedTuple):
    """The rows of a file, numbered as `encode` numbers them."""

    name: str
    texts: list[str]
    labels: list[str]  # "" where there is none

    @classmethod
    def read(cls, path: str, **read_options: Any) -> "Rows":
        source = Source(path, **read_options)
        rows = load_labelled(path, required=False, **read_options)
        if len(rows) < 2:
            raise source.error(f"this needs at least two rows, not {len(rows)}")
        texts = [text for text, _ in rows]
        labels = [label for _, label in rows]
        check_labels(source.name, labels)
        return cls(source.name, texts, labels)

    def labelled(self) -> list[int]:
        """Return the rows that have a label, and warn if only some do."""
        rows = [row for row, label in enumerate(self.labels) if label]
        missing = len(self.labels) - len(rows)
        if rows and missing:
            warn(f"{self.name}: {missing:,} of {len(self.labels):,} rows have no label, and are not scored")
        return rows


def cluster(encoder: Encoder, rows: Rows, clusters: int | None, seed: int) -> dict[str, Any]:
    """Cluster the rows. By default there is a cluster for each label, or else sqrt(rows / 2) of them."""
    count = len(rows.texts)
    classes = len(set(rows.labels) - {""})
    if clusters is None:
        rule_of_thumb = max(2, min(20, math.isqrt(count // 2)))
        clusters = classes if 2 <= classes <= min(count / 2, 1000) else rule_of_thumb
    check_clusters(clusters, count)
    check_count("seed", seed, 0)
    vectors = embed(encoder, rows.texts, progress=True)
    with backend.threads(encoder.threads):
        assigned = kmeans(vectors, clusters, seed=seed)
    sizes = np.bincount(assigned).tolist()
    if len(sizes) < clusters:
        warn(
            f"{rows.name}: the texts differ too little to fill more than {len(sizes)} of {clusters} clusters"
        )
    groups = [
        {"size": size, "examples": [rows.texts[row] for row in typical]}
        for size, typical in zip(sizes, typical_rows(vectors, assigned, 3))
    ]
    result: dict[str, Any] = {"clusters": groups, "assignments": assigned.tolist()}
    if classes >= 2:
        labelled = rows.labelled()
        result["nmi"] = 100 * nmi(assigned[labelled].tolist(), (rows.labels[row] for row in labelled))
    return result


def outliers(
    encoder: Encoder, rows: Rows, normal: Rows | None, labels: Sequence[str], neighbours: int, top: int
) -> dict[str, Any]:
    """Score the rows as outliers. `labels` mark the true outliers, and by default are inferred."""
    check_count("neighbours", neighbours, 1)
    check_count("top", top, 1)
    normal_texts = [] if normal is None else normal.texts
    normal_labels = [] if normal is None else normal.labels
    positives = sorted(set(map(as_label, labels))) or outlier_labels(rows.labels, normal_labels)
    present = set(rows.labels) - {""}
    if absent := set(positives) - present:
        raise TinyctError(f"{rows.name}: no row has the label {min(absent)!r}")
    vectors = embed(encoder, rows.texts + normal_texts, progress=True)
    row_vectors, normal_vectors = np.split(vectors, [len(rows.texts)])
    with backend.threads(encoder.threads):
        # Against the same rows, each would be its own neighbour.
        are_distinct = normal is not None and not np.array_equal(row_vectors, normal_vectors)
        scores = outlier_scores(row_vectors, normal_vectors if are_distinct else None, neighbours=neighbours)
        limit = None if normal is None else threshold(normal_vectors, neighbours)
    worst = np.argsort(-scores, kind="stable")[:top].tolist()
    hits = [{"row": row, "score": float(scores[row]), "text": rows.texts[row]} for row in worst]
    result: dict[str, Any] = {"outliers": hits, "scores": scores.tolist()}
    if limit is not None:
        result |= {"threshold": limit, "above_threshold": int(np.count_nonzero(scores > limit))}
    if positives and present - set(positives):
        labelled = rows.labelled()
        truth = np.array([rows.labels[row] in positives for row in labelled])
        result |= {"outlier_labels": positives, "auroc": 100 * auroc(scores[labelled], truth)}
    elif positives:
        warn(f"{rows.name}: there is no AUROC, since every labelled row counts as an outlier")
    return result


def project(encoder: Encoder, rows: Rows, method: str, sample: int | None) -> tuple[list[int], np.ndarray]:
    """Return the numbers of the rows that are drawn, and their points on the plane."""
    count = len(rows.texts)
    if sample is None and method == "tsne" and count > TSNE_ROWS:
        warn(f"t-SNE draws {TSNE_ROWS:,} of the {count:,} rows, chosen at random; --sample sets how many")
        sample = TSNE_ROWS
    size = count if sample is None else check_count("sample", sample, 2)
    drawn = np.sort(np.random.default_rng(0).permutation(count)[:size]).tolist()
    vectors = embed(encoder, [rows.texts[row] for row in drawn], progress=True)
    with backend.threads(encoder.threads):
        points = tsne(vectors, progress=True) if method == "tsne" else pca(vectors)
    return drawn, points
