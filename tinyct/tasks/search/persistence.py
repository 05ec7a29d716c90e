"""An index on disk: a copy of its model in encoder/, and one file with the texts and their vectors.

That file also records which model made the vectors, since encoder/ can be trained like any other folder.
"""

import dataclasses
import json
import math
import os
import sys
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_folder
from tinyct.io.storage import migrations
from tinyct.io.storage.json_config import JsonConfig, parse_json
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import TextEncoder, require_text_encoder
from tinyct.nn.module import digest
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.binary import Bits, VectorFile
from tinyct.tasks.search.bm25 import BM25
from tinyct.tasks.search.filters import Postings
from tinyct.tasks.search.folder import INDEX_FILE as FILE
from tinyct.tasks.search.folder import FollowedFolder
from tinyct.tasks.search.storage import Segment, StringArray, whole_passages
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

FORMAT = 3
TEXT_ARRAYS = {"vectors", "texts", "offsets"}
# A file without these has its row numbers as ids, and no metadata.
ROW_ARRAYS = {"rows", "ids", "id_offsets", "metadata", "metadata_offsets", "terms", "term_places"}
# Format 3 added these. In an earlier file, each text is one passage.
PASSAGE_ARRAYS = {"first_passages", "spans", *(f"bm25.{name}" for name in BM25._fields)}
VECTORS = "float32", "binary"
PROBES = 8  # texts of a format 1 index that are encoded again
# How far such a unit vector may then lie from the stored one.
FLOAT32_DRIFT = 1e-4
BFLOAT16_DRIFT = 0.1


class SavedIndex(NamedTuple):
    encoder: Encoder
    segment: Segment
    next_row: int  # past the last of the segment's rows, if later texts were removed
    config: SearchConfig
    by_teacher: bool = False  # whether the vectors were made by the encoder's teacher
    vectors: str = "float32"
    folder: FollowedFolder | None = None


def write_index(path: str | os.PathLike[str], saved: SavedIndex) -> None:
    encoder, segment, next_row, config = saved[:4]
    arrays = {
        "vectors": segment.vectors,
        "texts": segment.texts.data,
        "offsets": segment.texts.offsets,
        "rows": np.append(segment.rows, next_row),
        "ids": segment.ids.data,
        "id_offsets": segment.ids.offsets,
        "metadata": segment.metadata.data,
        "metadata_offsets": segment.metadata.offsets,
        "terms": segment.postings.terms,
        "term_places": segment.postings.positions,
        "first_passages": segment.first_passages,
        "spans": segment.spans,
    }
    arrays |= {f"bm25.{name}": array for name, array in segment.bm25._asdict().items()}
    if saved.vectors == "binary":
        arrays |= {f"bits.{name}": array for name, array in segment.bits._asdict().items()}
    header = {"tinyct_format": str(FORMAT), "model": json.dumps(fingerprint(encoder)), **config._asdict()}
    if saved.folder is not None:
        header["folder"] = json.dumps(saved.folder._asdict())
    with write_folder(path) as staging:
        (staging / "encoder").mkdir()
        encoder.write(staging / "encoder")
        write_safetensors(staging / FILE, arrays, header)


def saved_version(path: str | os.PathLike[str]) -> tuple[int, ...] | None:
    """Return a value that each save to this folder changes, or None if no index is there."""
    file = Folder.open(path).find(FILE) if os.path.isdir(os.path.expanduser(path)) else None
    return None if file is None else ((status := os.stat(file)).st_ino, status.st_mtime_ns, status.st_size)


def read_index(path: str | os.PathLike[str], given: Encoder | None, **computing: Any) -> SavedIndex:
    """Read an index with the `given` encoder, or else its saved one. It, or its teacher, made the vectors."""
    folder = Folder.open(path) if os.path.isdir(os.path.expanduser(path)) else None
    if folder is None or (file := folder.find(FILE)) is None:
        raise TinyctError(f"{path} is not a saved index: it has no {FILE}")
    segment, next_row, header = read_file(file)
    width = segment.vectors.shape[1]
    copy = folder.sub("encoder")  # of the model that made the vectors
    is_format1 = migrations.is_format_1(header.values)
    encoder = Encoder.from_folder(copy, **computing) if is_format1 or given is None else given
    if is_format1:
        config = _format1_config(encoder)
        is_unchanged = _reproduces_vectors(encoder, segment, config, copy)
        saved_fingerprint = fingerprint(encoder) if is_unchanged else None
    else:
        similarity = header.choice("similarity", *SIMILARITIES)
        config = SearchConfig(similarity, header.get("query_prompt", str), header.get("document_prompt", str))
        saved_fingerprint = parse_json(header.get("model", str), header.where)
    if given is not None:
        encoder = given
        if isinstance(given, TextEncoder) and given.truncate_dim is None and width < given.full_width():
            encoder = given.truncated(width)  # an index remembers its truncate_dim
    teacher = getattr(given, "distilled_from", None)
    by_teacher = teacher is not None and teacher | {"width": width} == saved_fingerprint
    if not by_teacher and fingerprint(encoder) != saved_fingerprint:
        advice = f"use its own, {copy.name}, unless that has been trained since, or index the texts again"
        if fingerprint(encoder) | {"width": width} == saved_fingerprint:
            advice = f"its vectors have {width} values, so give that as truncate_dim"
        if given is None or saved_fingerprint is None:
            advice = f"{copy.name} has changed since, so index the texts again"
        raise TinyctError(f"{path} was made with another model: {advice}")
    if width != encoder.get_sentence_embedding_dimension():
        raise TinyctError(f"{file} is damaged: its vectors do not match its encoder")
    vectors = "binary" if "bits" in vars(segment) else "float32"
    return SavedIndex(encoder, segment, next_row, config, by_teacher, vectors, _followed_folder(header))


def _followed_folder(header: JsonConfig) -> FollowedFolder | None:
    if "folder" not in header.values:
        return None
    folder = JsonConfig(parse_json(header.get("folder", str), header.where), header.where)
    globs = [str(glob) for glob in folder.get("globs", list)]
    return FollowedFolder(folder.get("path", str), globs, folder.get("encoding", str, None))


def fingerprint(encoder: Encoder, samples: int | None = None) -> dict[str, Any]:
    """Return what decides an encoder's vectors, as JSON: its settings, and a digest of its weights."""
    if isinstance(encoder, ImageEncoder):
        settings = dataclasses.asdict(encoder.config)
        if encoder.origin is not None:
            settings |= encoder.origin.layout._asdict() | encoder.origin.preprocessing._asdict()
        return {"weights": digest([encoder.network], samples), **json.loads(json.dumps(settings))}
    encoder = require_text_encoder(encoder)
    mix = np.array(encoder.pooling.last_layers, np.float32)
    return {  # each as it is after a save and a load
        "weights": digest([encoder.transformer, *encoder.layers], samples),
        "tokens": encoder.tokenizer.encode("Café, 狗 and 42 dogs"),
        "max_seq_length": min(int(encoder.max_seq_length), encoder.transformer.config.longest),
        "prompts": [encoder.prompt_for("query"), encoder.prompt_for("document")],
        "include_prompt": encoder.pooling.include_prompt,
        "pooling": list(encoder.pooling.modes),
        "last_layers": (mix / mix.sum()).tolist(),
        "layers": [type(layer).__name__ for layer in encoder.layers],
        "width": encoder.get_sentence_embedding_dimension(),
    }


def read_file(file: os.PathLike[str]) -> tuple[Segment, int, JsonConfig]:
    # Windows cannot replace a file while it is mapped, so nothing could be saved over a loaded index.
    arrays, metadata = read_safetensors(file, mapped=sys.platform != "win32")
    try:
        header = JsonConfig({**metadata, "tinyct_format": int(metadata["tinyct_format"])}, str(file))
    except (KeyError, ValueError):
        raise TinyctError(f"{file} is damaged: it states no format") from None
    header.check_format(FORMAT)
    has_rows = not ROW_ARRAYS.isdisjoint(arrays)
    has_passages = not PASSAGE_ARRAYS.isdisjoint(arrays)
    required = TEXT_ARRAYS | (ROW_ARRAYS if has_rows or has_passages else set())
    required |= PASSAGE_ARRAYS if has_passages else set()
    if missing := required - arrays.keys():
        raise TinyctError(f"{file} is damaged: it has no {min(missing)}")
    vectors = arrays["vectors"]
    texts = StringArray(arrays["texts"], arrays["offsets"], str(file))
    is_valid = texts.is_valid() and vectors.dtype == np.float32 and vectors.ndim == 2
    passages = (arrays["first_passages"], arrays["spans"]) if has_passages else None
    if not is_valid or not _are_valid_passages(passages, len(texts), len(vectors)):
        raise TinyctError(f"{file} is damaged: its vectors do not match its texts")
    if not has_rows:
        return Segment.of(vectors, texts), len(texts), header

    rows = arrays["rows"]  # the last is the next text's
    if rows.dtype != np.int64 or rows.shape != (len(texts) + 1,) or (rows[:-1] >= rows[1:]).any():
        raise TinyctError(f"{file} is damaged: its rows do not match its texts")
    ids = StringArray(arrays["ids"], arrays["id_offsets"], str(file))
    records = StringArray(arrays["metadata"], arrays["metadata_offsets"], str(file))
    postings = Postings(arrays["terms"], arrays["term_places"])
    are_valid = all(packed.is_valid() and len(packed) == len(texts) for packed in (ids, records))
    if not are_valid or not postings.is_valid():
        raise TinyctError(f"{file} is damaged: its ids or metadata do not match its texts")
    is_binary = "bits.words" in arrays
    vector_file = VectorFile(file, vectors.shape[1]) if is_binary and sys.platform != "win32" else None
    first_passages, spans = passages or whole_passages(len(texts))
    segment = Segment(vectors, rows[:-1], texts, ids, records, postings, first_passages, spans, vector_file)
    if has_passages:
        vars(segment)["bm25"] = BM25(*(arrays[f"bm25.{name}"] for name in BM25._fields))
    if is_binary:
        bits = vars(segment)["bits"] = Bits(arrays.get("bits.mean", np.empty(0)), arrays["bits.words"])
        shapes = vectors.shape[1:], (math.ceil(vectors.shape[1] / 64), len(vectors))
        if (bits.mean.shape, bits.words.shape) != shapes or bits.words.dtype != np.uint64:
            raise TinyctError(f"{file} is damaged: its bits do not match its vectors")
    return segment, int(rows[-1]), header


def _are_valid_passages(passages: tuple[np.ndarray, np.ndarray] | None, texts: int, vectors: int) -> bool:
    if passages is None:
        return texts == vectors
    firsts, spans = passages
    if (firsts.shape, spans.shape) != (
        (texts + 1,),
        (vectors, 3),
    ) or not firsts.dtype == spans.dtype == np.int64:
        return False
    return firsts[0] == 0 and firsts[-1] == vectors and bool((firsts[:-1] < firsts[1:]).all())


def _format1_config(encoder: Encoder) -> SearchConfig:
    """Return the search config of a format 1 index, which holds unit vectors whatever its model says."""
    if not isinstance(encoder, TextEncoder):
        return SearchConfig("cosine", "", "")
    return SearchConfig("cosine", *migrations.index_prompts(encoder.prompts, encoder.default_prompt_name))


def _reproduces_vectors(encoder: Encoder, segment: Segment, config: SearchConfig, folder: Folder) -> bool:
    """Return whether this encoder made a format 1 index's vectors, by encoding a few texts again."""
    vectors, texts = segment.vectors, segment.texts
    saved_since = not migrations.is_format_1(folder.json("config.json"))
    if not len(texts):
        return True
    if not isinstance(encoder, TextEncoder):  # of a picture, only the name is kept
        return not saved_since
    if vectors.shape[1] != encoder.get_sentence_embedding_dimension():
        return False
    rows = np.linspace(0, len(texts) - 1, PROBES).astype(int)
    prompt, prompt_length = encoder.resolve_prompt(config.document_prompt)
    tokenize = TruncatingTokenizer(encoder.tokenizer, encoder.max_seq_length)
    sequences = (tokenize(prompt + texts[row]) for row in rows)
    recomputed = np.concatenate(list(encoder.embed_sequences(sequences, prompt_length, unit=True)))
    drift = np.linalg.norm(recomputed - vectors[rows], axis=1).max()
    # Format 1 records no precision, so bfloat16 is allowed for unless the folder shows a sign of training.
    is_suspect = saved_since or folder.has("training_state.safetensors")
    return drift <= (FLOAT32_DRIFT if is_suspect else BFLOAT16_DRIFT)
