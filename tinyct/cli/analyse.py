"""The commands that put a model's vectors to use. Each docstring is its command's help."""

import os
from collections.abc import Sequence
from typing import Any

from tinyct import backend, tasks
from tinyct.cli.output import check_out, fields, load, read_options, report
from tinyct.tasks.analysis import reports
from tinyct.tasks.analysis.plot import check_plot_path, plot_map
from tinyct.tasks.embedding import embed
from tinyct.tasks.evaluation.probe import count_classes


def sts(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Spearman's correlation with scored pairs (0 to 100), alignment and uniformity."""
    report(as_json, tasks.evaluate_sts(load(model, flags), file, progress=True, **read_options(flags)))


def probe(model: str, train: str, test: str, as_json: bool = False, **flags: Any) -> None:
    """Accuracy (0 to 100) of a linear classifier and of nearest neighbours on the frozen vectors."""
    train_texts, train_labels = zip(*reports.load_labelled(train, required=True, **read_options(flags)))
    test_texts, test_labels = zip(*reports.load_labelled(test, required=True, **read_options(flags)))
    count_classes(train_labels)
    encoder = load(model, flags)
    train_vectors = embed(encoder, train_texts, progress=True, unit=False)
    test_vectors = embed(encoder, test_texts, progress=True, unit=False)
    with backend.threads(flags.get("threads")):
        report(as_json, tasks.probe(train_vectors, train_labels, test_vectors, test_labels))


def cluster(
    model: str, file: str, clusters: int | None = None, seed: int = 0, as_json: bool = False, **flags: Any
) -> None:
    """Group the rows of a file by k-means. With labels, NMI (0 to 100) says how well the groups match."""
    rows = reports.Rows.read(file, **read_options(flags))
    result = reports.cluster(load(model, flags), rows, clusters, seed)
    lines = []
    for n, group in enumerate(result["clusters"]):
        lines.append(f"cluster {n}, size {group['size']:,}")
        lines += [f"  {text:.100}" for text in group["examples"]]
    if "nmi" in result:
        lines += fields({"nmi": result["nmi"]})
    report(as_json, result, lines)


def outliers(
    model: str,
    file: str,
    normal: str | None = None,
    outlier_label: Sequence[str] = (),
    neighbours: int = 5,
    top: int = 10,
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Print the rows least like the others, or like normal examples: score, row from 0, text."""
    rows = reports.Rows.read(file, **read_options(flags))
    normal_rows = None if normal is None else reports.Rows.read(normal, **read_options(flags))
    result = reports.outliers(load(model, flags), rows, normal_rows, outlier_label, neighbours, top)
    lines = [f"{hit['score']:.4f}  {hit['row']}  {hit['text']}" for hit in result["outliers"]]
    summary = {key: value for key, value in result.items() if key not in ("outliers", "scores")}
    report(as_json, result, lines + fields(summary))


def map(
    model: str,
    file: str,
    out: str = "map.png",
    overwrite: bool = False,
    method: str = "pca",
    sample: int | None = None,
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Draw the rows of a file as points on a plane, coloured by their labels if they have any."""
    check_plot_path(out, [file])
    check_out(out, overwrite)
    rows = reports.Rows.read(file, **read_options(flags))
    drawn, points = reports.project(load(model, flags), rows, method, sample)
    title = f"{reports.METHODS[method]} of {len(drawn):,} rows of {os.path.basename(rows.name)}"
    plot_map(points, [rows.labels[row] for row in drawn], title, out)
    report(as_json, {"out": out, "rows": drawn, "points": points.tolist()}, [f"{out}: {title}"])
