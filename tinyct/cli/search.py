"""The commands that search, and that score a search. Each docstring is its command's help."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from tinyct.cli.output import check_out, load, loading, pairs, reading, report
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
WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,99})")  # 007 is only a text
DECIMAL = re.compile(rf"{WHOLE.pattern}(\.[0-9]+)?([eE][+-]?[0-9]{{1,2}})?")


def index(
    model: str, file: str, out: str, overwrite: bool = False, as_json: bool = False, **flags: Any
) -> None:
    """Save a file's texts with their vectors and other columns, so that `search` need not encode them."""
    check_not_an_input(os.path.join(out, INDEX_FILE), [file])
    check_out(out, overwrite, folder=True)
    made = _index_of(load(model, flags), file, flags)
    made.save(out)
    report(as_json, {"out": out, "rows": len(made)})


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
    wanted: Any = query
    if encoder.kind == IMAGES:
        wanted = _picture(query, file)  # as does a bad query
        is_index = is_index and Folder.open(file).has(INDEX_FILE)  # or else it is a folder of pictures
    searched = _saved_index(encoder, file, flags) if is_index else _index_of(encoder, file, flags)
    hits = searched.search(wanted, top, where=allowed, rerank=reranker, rerank_depth=rerank_depth)
    if allowed and not hits and len(searched):
        example = json.dumps(searched.search(wanted, 1)[0].metadata, ensure_ascii=False)
        warn(f"no row matches --where; the metadata of the nearest is {example:.200}")
    report(as_json, [hit._asdict() for hit in hits], [f"{h.score:.4f}  {h.row}  {h.text}" for h in hits])


def retrieval(model: str, file: str, rerank: str | None = None, as_json: bool = False, **flags: Any) -> None:
    """Recall, MRR and nDCG (0 to 100) on a file of queries and documents, or on a BEIR folder."""
    encoder = load(model, flags)
    reranker = _reranker(rerank, flags)
    report(as_json, evaluate_retrieval(encoder, file, rerank=reranker, progress=True, **reading(flags)))


def _reranker(model: str | None, flags: dict[str, Any]) -> CrossEncoder | None:
    return None if model is None else CrossEncoder.load(model, **loading(flags))


def _allowed_values(where: Iterable[str]) -> dict[str, list[Any]]:
    allowed: dict[str, list[Any]] = {}
    for condition in where:
        ((key, text),) = pairs("--where", [condition]).items()
        allowed.setdefault(key, []).extend(_readings(text))
    return allowed


def _readings(text: str) -> list[Any]:
    """A command line has no types, so a text also stands for the value that it spells.

    In a CSV file that value is text again, which data frames and spreadsheets write as 1999.0, True or TRUE.
    """
    if text.lower() in ("true", "false"):
        return [text.lower() == "true", text, text.lower(), text.title(), text.upper()]
    if WHOLE.fullmatch(text):
        return [int(text), text, f"{text}.0"]
    if DECIMAL.fullmatch(text):
        return [float(text), text]
    return [text]


def _index_of(encoder: Encoder, file: str, flags: dict[str, Any]) -> Index:
    prompts, how_to_read = _prompts_and_reading(flags)
    id_column = how_to_read.pop("id_column", None)
    made = Index(encoder, **prompts)
    check_modality(encoder, holds_images(file), file)
    if encoder.kind != IMAGES:
        texts, ids, metadata = read_documents_with_metadata(Source(file, **how_to_read), id_column)
        made.add(texts, ids=ids, metadata=metadata, progress=True)
    elif id_column is None:
        made.add(load_images(file, **how_to_read), progress=True)
    else:
        raise TinyctError("--id-column does not apply to images")
    return made


def _saved_index(encoder: Encoder, folder: str, flags: dict[str, Any]) -> Index:
    prompts, how_to_read = _prompts_and_reading(flags)
    if how_to_read:
        flag = min(how_to_read).replace("_", "-")
        raise TinyctError(f"--{flag} says how to read a file, and {folder} is a folder")
    return Index.load(folder, encoder=encoder, **prompts)


def _prompts_and_reading(flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    rest = reading(flags)
    prompts = {key: rest.pop(key) for key in PROMPTS if key in rest}
    return prompts, rest


def _picture(query: str, file: str) -> Any:
    """The one picture at a path, or a row of the file."""
    is_row = query.isdecimal() and not os.path.exists(query)
    pictures = load_images(file if is_row else query)
    row = int(query) if is_row else 0
    if row >= len(pictures) or (not is_row and len(pictures) > 1):
        raise TinyctError(f"the query should be one picture, or the number of a row from 0, not {query}")
    picture = pictures[row]
    picture.read(1)
    return picture
