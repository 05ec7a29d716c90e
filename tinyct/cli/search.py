"""The commands that search, and that score a search. Each docstring is its command's help."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

from tinyct.cli.output import check_out, load, load_options, read_options, report
from tinyct.cli.where import parse_where
from tinyct.data.images import holds_images, load_images
from tinyct.data.search_documents import read_documents_with_metadata
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.storage.atomic import check_not_an_input
from tinyct.io.tables.source import Source, parquet_shards
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import check_modality
from tinyct.tasks.evaluation.retrieval import evaluate_retrieval
from tinyct.tasks.search.folder import INDEX_FILE
from tinyct.tasks.search.index import Index
from tinyct.tasks.search.persistence import saved_version
from tinyct.tasks.search.rerank import fetch_depth
from tinyct.tasks.search.storage import Hit

PROMPTS = ("query_prompt", "document_prompt")
PASSAGE_LINES = 4  # that are shown of a hit, on a terminal


def index(
    model: str,
    file: str,
    out: str,
    overwrite: bool = False,
    update: bool = False,
    vectors: str | None = None,
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Save the texts of a file or a folder with their vectors, so that `search` need not encode them."""
    if update and overwrite:
        raise TinyctError("give --update or --overwrite, not both")
    check_not_an_input(os.path.join(out, INDEX_FILE), [file])
    exists = saved_version(out) is not None
    if exists and not (update or overwrite):
        raise TinyctError(f"{out} exists: give --overwrite to replace it, or --update")
    check_out(out, overwrite or exists, folder=True)
    encoder = load(model, flags)
    options = read_options(flags)
    prompts = {key: options.pop(key) for key in PROMPTS if key in options}
    target = Index.load(out, encoder=encoder, **prompts) if update and exists else Index(encoder, **prompts)
    target.vectors = vectors or target.vectors
    counts = _fill(target, file, options)
    target.save(out)
    report(as_json, {"out": out, "rows": len(target), **counts})


def search(
    model: str,
    file: str,
    query: str | None = None,
    top: int = 10,
    where: Iterable[str] = (),
    hybrid: bool = False,
    rerank: str | None = None,
    rerank_depth: int | None = None,
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Print the texts of a saved index, a file or a folder that are nearest to a query."""
    check_count("--top", top, 1)
    conditions = parse_where(where)
    encoder = None
    if query is not None:
        encoder = load(model, flags)
    elif saved_version(model) is not None:  # an index has its own model
        file, query = model, file
    else:
        raise TinyctError(f"{model} is not a saved index: give INDEX QUERY, or MODEL FILE QUERY")
    reranker = _reranker(rerank, flags)
    fetch_depth(top, reranker, rerank_depth)  # a mistake shows before the wait
    options = read_options(flags)
    prompts = {key: options.pop(key) for key in PROMPTS if key in options}
    if encoder is None or saved_version(file) is not None:
        searched = _load_index(file, encoder, flags, options, prompts)
        query_input = _picture(query, file) if searched.encoder.kind == IMAGES else query
    else:
        query_input = _picture(query, file) if encoder.kind == IMAGES else query  # as does a bad query
        searched = Index(encoder, **prompts)
        _fill(searched, file, options)
    hits = searched.search(
        query_input, top, where=conditions, hybrid=hybrid, rerank=reranker, rerank_depth=rerank_depth
    )
    if conditions and not hits and len(searched):
        example = json.dumps(searched.search(query_input, 1)[0].metadata, ensure_ascii=False)
        warn(f"no row matches --where; the metadata of the nearest is {example:.200}")
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    lines = [line for hit in hits for line in (_for_a_person(hit) if is_terminal else [_in_columns(hit)])]
    report(as_json, [hit._asdict() for hit in hits], lines)


def _place(hit: Hit) -> str | None:
    """Return a file's hit as path:line, which editors open."""
    is_file = hit.metadata.get("path") == hit.id and "line" in hit.metadata
    return f"{hit.id}:{hit.metadata['line']}" if is_file else None


def _in_columns(hit: Hit) -> str:
    place = _place(hit)
    return f"{hit.score:.4f}  {hit.row}  " + (f"{place}: {hit.passage}" if place else hit.text)


def _for_a_person(hit: Hit) -> list[str]:
    """Return a line with the score and the place, and a few lines of the passage."""
    place = _place(hit) or (f"row {hit.row}" if hit.id == hit.row else hit.id)
    width = min(max(shutil.get_terminal_size().columns, 40), 120) - 8
    lines = textwrap.wrap(" ".join(hit.passage.split()), width, max_lines=PASSAGE_LINES, placeholder=" ...")
    return [f"{hit.score:<7.4f} {place}", *(" " * 8 + line for line in lines)]


def retrieval(model: str, file: str, rerank: str | None = None, as_json: bool = False, **flags: Any) -> None:
    """Recall, MRR and nDCG (0 to 100) on a file of queries and documents, or on a BEIR folder."""
    encoder = load(model, flags)
    reranker = _reranker(rerank, flags)
    report(as_json, evaluate_retrieval(encoder, file, rerank=reranker, progress=True, **read_options(flags)))


def _reranker(model: str | None, flags: dict[str, Any]) -> CrossEncoder | None:
    return None if model is None else CrossEncoder.load(model, **load_options(flags))


def _load_index(
    path: str,
    encoder: Encoder | None,
    flags: dict[str, Any],
    options: dict[str, Any],
    prompts: dict[str, Any],
) -> Index:
    if options:
        raise TinyctError(f"{_flag(options)} says how to read a file, and {path} is a folder")
    if encoder is None and "truncate_dim" in flags:
        raise TinyctError("an index remembers its width, so leave --truncate-dim out")
    computing = {key: flags[key] for key in ("device", "threads", "precision") if key in flags}
    return Index.load(path, encoder=encoder, **computing, **prompts)


def _fill(target: Index, path: str, options: dict[str, Any]) -> dict[str, int]:
    """Make the index hold a folder's files, a file's rows, or images. For a folder, return the counts."""
    is_folder = os.path.isdir(os.path.expanduser(path))
    if target.encoder.kind != IMAGES and is_folder and ("glob" in options or not parquet_shards(path)):
        if others := options.keys() - {"glob", "encoding"}:
            raise TinyctError(f"{_flag(others)} says how to read a file, and {path} is a folder")
        was_empty = not len(target)
        changes = target.add_folder(path, progress=True, **options)
        if was_empty and not len(target):
            raise TinyctError(f"{path} is a folder with no text that can be read: see --glob and --encoding")
        return changes._asdict()
    if "glob" in options:
        raise TinyctError(f"--glob chooses among a folder's text files, and {path} is not read as those")
    check_modality(target.encoder, holds_images(path), path)
    table = {key: options.pop(key) for key in ("id_column", "keep_vectors") if key in options}
    if target.encoder.kind != IMAGES:
        target.replace_all(*read_documents_with_metadata(Source(path, **options), **table), progress=True)
    elif table or len(target):
        raise TinyctError(f"{_flag(table or ['update'])} does not apply to images")
    else:
        target.add(load_images(path, **options), progress=True)
    return {}


def _flag(keywords: Iterable[str]) -> str:
    return "--" + min(keywords).replace("_", "-")


def _picture(query: str, file: str) -> Any:
    """Return the image that a query names: the one at a path, or a row of the file."""
    is_row = query.isdecimal() and not os.path.exists(query)
    pictures = load_images(file if is_row else query)
    row = int(query) if is_row else 0
    if row >= len(pictures) or (not is_row and len(pictures) > 1):
        raise TinyctError(f"the query should be one picture, or the number of a row from 0, not {query}")
    picture = pictures[row]
    picture.read(1)
    return picture
