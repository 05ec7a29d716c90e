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
from tinyct.tasks.saved_index import FILE as INDEX_FILE
from tinyct.tasks.search import Index
from tinyct.tasks.sts import evaluate_sts
from tinyct.tasks.vectors import embed, load_inputs

PROMPTS = ("query_prompt", "document_prompt")


def sts(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Spearman's correlation with scored pairs (0 to 100), alignment and uniformity."""
    report(as_json, evaluate_sts(load(model, flags), file, progress=True, **reading(flags)))


def retrieval(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Recall, MRR and nDCG (0 to 100) on a file of queries and documents, or on a BEIR folder."""
    report(as_json, evaluate_retrieval(load(model, flags), file, progress=True, **reading(flags)))


def probe(model: str, train: str, test: str, as_json: bool = False, **flags: Any) -> None:
    """Accuracy (0 to 100) of a linear classifier and of nearest neighbours on the frozen vectors."""
    train_texts, train_labels = zip(*_labelled(train, **reading(flags)))
    test_texts, test_labels = zip(*_labelled(test, **reading(flags)))
    probing.count_classes(train_labels)
    encoder = load(model, flags)
    train_vectors = embed(encoder, train_texts, progress=True, unit=False)
    test_vectors = embed(encoder, test_texts, progress=True, unit=False)
    with backend.threads(flags.get("threads")):
        report(as_json, probing.probe(train_vectors, train_labels, test_vectors, test_labels))


def index(
    model: str, file: str, out: str, overwrite: bool = False, as_json: bool = False, **flags: Any
) -> None:
    """Save a file's texts with their vectors, so that `search` need not encode them again."""
    check_out(out, overwrite, folder=True)
    made = _index_of(load(model, flags), file, flags)
    made.save(out)
    report(as_json, {"out": out, "rows": len(made)})


def search(model: str, file: str, query: str, top: int = 10, as_json: bool = False, **flags: Any) -> None:
    """Print the rows of a file or a saved index that are nearest to a query: score, row from 0, text."""
    check_count("--top", top, 1)
    encoder = load(model, flags)
    is_index = os.path.isdir(os.path.expanduser(file))
    wanted: Any = query
    if encoder.kind == IMAGES:
        wanted = _picture(query, file)  # a bad query shows before the wait
        is_index = is_index and Folder.open(file).has(INDEX_FILE)  # or else it is a folder of pictures
    searched = _saved_index(encoder, file, flags) if is_index else _index_of(encoder, file, flags)
    hits = searched.search(wanted, top)
    report(as_json, [hit._asdict() for hit in hits], [f"{h.score:.4f}  {h.row}  {h.text}" for h in hits])


def cluster(
    model: str, file: str, clusters: int | None = None, seed: int = 0, as_json: bool = False, **flags: Any
) -> None:
    """Group the rows of a file by k-means. With labels, NMI (0 to 100) says how well the groups match."""
    rows = explore.Rows.read(file, **reading(flags))
    result = explore.cluster(load(model, flags), rows, clusters, seed)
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
    prompts, how_to_read = _prompts_and_reading(flags)
    made = Index(encoder, **prompts)
    made.add(load_inputs(encoder, file, **how_to_read), progress=True)
    return made


def _saved_index(encoder: Encoder, folder: str, flags: dict[str, Any]) -> Index:
    prompts, how_to_read = _prompts_and_reading(flags)
    if how_to_read:
        raise TinyctError(f"--{min(how_to_read)} says how to read a file, and {folder} is a folder")
    return Index.load(folder, encoder=encoder, **prompts)


def _prompts_and_reading(flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    rest = reading(flags)
    prompts = {key: rest.pop(key) for key in PROMPTS if key in rest}
    return prompts, rest


def _labelled(file: str, **reading: Any) -> list[tuple[Any, ...]]:
    if holds_pictures(file):
        return [(picture, picture.label) for picture in load_pictures(file, True, **reading)]
    return load_examples(file, ("labelled text",), **reading)


def _picture(query: str, file: str) -> Any:
    """The one picture at a path, or a row of the file."""
    is_row = query.isdecimal() and not os.path.exists(query)
    pictures = load_pictures(file if is_row else query)
    row = int(query) if is_row else 0
    if row >= len(pictures) or (not is_row and len(pictures) > 1):
        raise TinyctError(f"the query should be one picture, or the number of a row from 0, not {query}")
    picture = pictures[row]
    picture.read(1)
    return picture
