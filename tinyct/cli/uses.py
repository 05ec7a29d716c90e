"""The commands that put a model's vectors to use. Each docstring is its command's help."""

import os
from collections.abc import Sequence
from typing import Any

from tinyct import backend
from tinyct.cli.common import check_out, fields, load, reading, report
from tinyct.data.images import load_pictures
from tinyct.data.rows import load_examples
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder
from tinyct.io.pictures import holds_pictures
from tinyct.models.encoder import Encoder
from tinyct.models.families import IMAGES
from tinyct.tasks import explore, probing
from tinyct.tasks.plot import check_picture, plot_map
from tinyct.tasks.retrieval import evaluate_retrieval
from tinyct.tasks.search import FILE as INDEX_FILE
from tinyct.tasks.search import Index
from tinyct.tasks.sts import evaluate_sts
from tinyct.tasks.vectors import embed, load_inputs


def sts(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Spearman's correlation with scored pairs (0 to 100), alignment and uniformity."""
    report(as_json, evaluate_sts(load(model, flags), file, progress=True, **reading(flags)))


def retrieval(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Recall, MRR and nDCG (0 to 100) on queries and documents, with or without a relevance label."""
    report(as_json, evaluate_retrieval(load(model, flags), file, progress=True, **reading(flags)))


def probe(model: str, train: str, test: str, as_json: bool = False, **flags: Any) -> None:
    """Accuracy (0 to 100) of a linear classifier and of nearest neighbours on the frozen vectors."""
    sets = [[*zip(*_labelled(file, **reading(flags)))] for file in (train, test)]
    (train_texts, train_labels), (test_texts, test_labels) = sets
    probing.count_classes(train_labels)
    encoder = load(model, flags)
    known, unknown = (embed(encoder, x, progress=True, unit=False) for x in (train_texts, test_texts))
    with backend.threads(flags.get("threads")):
        report(as_json, probing.probe(known, train_labels, unknown, test_labels))


def index(
    model: str, file: str, out: str, overwrite: bool = False, as_json: bool = False, **flags: Any
) -> None:
    """Save a file's texts with their vectors, so that `search` need not encode them again."""
    check_out(out, overwrite, folder=True)
    made = _index_of(load(model, flags), file, flags)
    made.save(out)
    report(as_json, {"out": out, "rows": len(made)})


def search(model: str, file: str, query: str, top: int = 10, as_json: bool = False, **flags: Any) -> None:
    """Print the rows of a file or a saved index that are nearest to a query: cosine, row from 0, text."""
    check_count("--top", top, 1)
    encoder = load(model, flags)
    is_folder = os.path.isdir(os.path.expanduser(file))
    wanted: Any = query
    if encoder.kind == IMAGES:  # a bad query shows before the wait
        wanted = _picture(query, file)
    if not is_folder or (encoder.kind == IMAGES and not Folder.open(file).has(INDEX_FILE)):
        hits = _index_of(encoder, file, flags).search(wanted, top)
    elif unused := [*reading(flags)]:
        raise TinyctError(f"--{unused[0]} says how to read a file, and {file} is a folder")
    else:
        hits = Index.load(file, encoder=encoder).search(wanted, top)
    report(as_json, [hit._asdict() for hit in hits], [f"{h.score:.4f}  {h.row}  {h.text}" for h in hits])


def cluster(
    model: str, file: str, clusters: int | None = None, seed: int = 0, as_json: bool = False, **flags: Any
) -> None:
    """Group the rows of a file by k-means. With labels, NMI (0 to 100) says how well the groups match."""
    rows = explore.Rows.read(file, **reading(flags))
    result = explore.cluster(load(model, flags), rows, clusters, seed)
    lines = []
    for n, group in enumerate(result["clusters"]):
        lines += [f"cluster {n}, size {group['size']:,}", *(f"  {text:.100}" for text in group["examples"])]
    report(as_json, result, lines + fields({key: result[key] for key in result.keys() & {"nmi"}}))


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
    rows = explore.Rows.read(file, **reading(flags))
    usual = None if normal is None else explore.Rows.read(normal, **reading(flags))
    result = explore.outliers(load(model, flags), rows, usual, outlier_label, neighbours, top)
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
    check_picture(out)
    check_out(out, overwrite)
    rows = explore.Rows.read(file, **reading(flags))
    drawn, points = explore.project(load(model, flags), rows, method, sample)
    title = f"{explore.METHODS[method]} of {len(drawn):,} rows of {os.path.basename(rows.name)}"
    plot_map(points, [rows.labels[row] for row in drawn], title, out)
    report(as_json, {"out": out, "rows": drawn, "points": points.tolist()}, [f"{out}: {title}"])


def _index_of(encoder: Encoder, file: str, flags: dict[str, Any]) -> Index:
    made = Index(encoder)
    made.add(load_inputs(encoder, file, **reading(flags)), progress=True)
    return made


def _labelled(file: str, **reading: Any) -> list[tuple[Any, ...]]:
    if holds_pictures(file):
        return [(picture, picture.label) for picture in load_pictures(file, True, **reading)]
    return load_examples(file, ("labelled text",), **reading)


def _picture(query: str, file: str) -> Any:
    """The one picture at a path, or a row of the file."""
    is_row = query.isdecimal() and not os.path.exists(query)
    pictures = load_pictures(file if is_row else query)
    if int(query) >= len(pictures) if is_row else len(pictures) > 1:
        raise TinyctError(f"the query should be one picture, or the number of a row from 0, not {query}")
    picture = pictures[int(query) if is_row else 0]
    picture.read(1)
    return picture
