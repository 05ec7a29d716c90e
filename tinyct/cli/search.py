"""The commands that search, and that score a search. Each docstring is its command's help."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from tinyct.cli.output import check_out, key_values, load, load_options, read_options, report
from tinyct.data.images import holds_images, load_images
from tinyct.data.search_documents import read_documents_with_metadata
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.folder import Folder
from tinyct.io.storage.atomic import check_not_an_input
from tinyct.io.tables.source import Source, parquet_shards
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import check_modality
from tinyct.tasks.evaluation.retrieval import evaluate_retrieval
from tinyct.tasks.search.index import Index
from tinyct.tasks.search.persistence import FILE as INDEX_FILE
from tinyct.tasks.search.rerank import fetch_depth

PROMPTS = ("query_prompt", "document_prompt")
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")  # 007 is only a text
DECIMAL = re.compile(rf"{INTEGER.pattern}(\.[0-9]+)?([eE][+-]?[0-9]{{1,2}})?")


def index(
    model: str, file: str, out: str, overwrite: bool = False, as_json: bool = False, **flags: Any
) -> None:
    """Save a file's texts with their vectors and other columns, so that `search` need not encode them."""
    check_not_an_input(os.path.join(out, INDEX_FILE), [file])
    check_out(out, overwrite, folder=True)
    new_index = _open_index(load(model, flags), file, flags)
    new_index.save(out)
    report(as_json, {"out": out, "rows": len(new_index)})


def search(
    model: str,
    file: str,
    query: str,
    top: int = 10,
    where: Iterable[str] = (),
    rerank: str | None = None,
    rerank_depth: int | None = None,
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Print the rows of a file or a saved index that are nearest to a query: score, row from 0, text."""
    check_count("--top", top, 1)
    allowed = _allowed_values(where)
    encoder = load(model, flags)
    reranker = _reranker(rerank, flags)
    fetch_depth(top, reranker, rerank_depth)  # a mistake shows before the wait
    is_index = os.path.isdir(os.path.expanduser(file)) and not parquet_shards(file)
    query_input: Any = query
    if encoder.kind == IMAGES:
        query_input = _picture(query, file)  # as does a bad query
        is_index = is_index and Folder.open(file).has(INDEX_FILE)  # or else it is a folder of pictures
    searched = _open_index(encoder, file, flags, is_index)
    hits = searched.search(query_input, top, where=allowed, rerank=reranker, rerank_depth=rerank_depth)
    if allowed and not hits and len(searched):
        example = json.dumps(searched.search(query_input, 1)[0].metadata, ensure_ascii=False)
        warn(f"no row matches --where; the metadata of the nearest is {example:.200}")
    report(as_json, [hit._asdict() for hit in hits], [f"{h.score:.4f}  {h.row}  {h.text}" for h in hits])


def retrieval(model: str, file: str, rerank: str | None = None, as_json: bool = False, **flags: Any) -> None:
    """Recall, MRR and nDCG (0 to 100) on a file of queries and documents, or on a BEIR folder."""
    encoder = load(model, flags)
    reranker = _reranker(rerank, flags)
    report(as_json, evaluate_retrieval(encoder, file, rerank=reranker, progress=True, **read_options(flags)))


def _reranker(model: str | None, flags: dict[str, Any]) -> CrossEncoder | None:
    return None if model is None else CrossEncoder.load(model, **load_options(flags))


def _allowed_values(where: Iterable[str]) -> dict[str, list[Any]]:
    allowed: dict[str, list[Any]] = {}
    for condition in where:
        ((key, text),) = key_values("--where", [condition]).items()
        allowed.setdefault(key, []).extend(_typed_values(text))
    return allowed


def _typed_values(text: str) -> list[Any]:
    """Return a text with the values that it may spell, since a command line has no types.

    In a CSV file a value is text again, which data frames and spreadsheets write as 1999.0, True or TRUE.
    """
    if text.lower() in ("true", "false"):
        return [text.lower() == "true", text, text.lower(), text.title(), text.upper()]
    if INTEGER.fullmatch(text):
        return [int(text), text, f"{text}.0"]
    if DECIMAL.fullmatch(text):
        return [float(text), text]
    return [text]


def _open_index(encoder: Encoder, path: str, flags: dict[str, Any], is_saved: bool = False) -> Index:
    """Load a saved index, or else build one from a file of texts or from images."""
    options = read_options(flags)
    prompts = {key: options.pop(key) for key in PROMPTS if key in options}
    if is_saved:
        if options:
            flag = min(options).replace("_", "-")
            raise TinyctError(f"--{flag} says how to read a file, and {path} is a folder")
        return Index.load(path, encoder=encoder, **prompts)
    id_column = options.pop("id_column", None)
    new_index = Index(encoder, **prompts)
    check_modality(encoder, holds_images(path), path)
    if encoder.kind != IMAGES:
        texts, ids, metadata = read_documents_with_metadata(Source(path, **options), id_column)
        new_index.add(texts, ids=ids, metadata=metadata, progress=True)
    elif id_column is None:
        new_index.add(load_images(path, **options), progress=True)
    else:
        raise TinyctError("--id-column does not apply to images")
    return new_index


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
