"""An index on disk: a copy of its model in encoder/, and one file with the texts and their vectors.

That file also records which model made the vectors, since encoder/ can be trained like any other folder.
"""

import dataclasses
import json
import os
import sys
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_folder
from tinyct.io.storage import migrations
from tinyct.io.storage.atomic import read_consistent
from tinyct.io.storage.json_config import JsonConfig, parse_json
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import TextEncoder, require_text_encoder
from tinyct.nn.module import digest
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.filters import Postings
from tinyct.tasks.search.storage import Segment
from tinyct.tasks.search.string_array import StringArray
from tinyct.text.tokenizer.truncation import Truncation

FILE = "index.safetensors"
FORMAT = 2
TEXT_ARRAYS = {"vectors", "texts", "offsets"}
# A file without these has its row numbers as ids, and no metadata.
ROW_ARRAYS = {"rows", "ids", "id_offsets", "metadata", "metadata_offsets", "terms", "term_places"}
PROBES = 8  # texts of a format 1 index that are encoded again
# How far such a unit vector may then lie from the stored one.
FLOAT32_DRIFT = 1e-4
BFLOAT16_DRIFT = 0.1


class SavedIndex(NamedTuple):
    encoder: Encoder
    entries: Segment
    next_row: int  # past the last of the entries' rows, if later texts were removed
    matching: SearchConfig


def write_index(path: str | os.PathLike[str], saved: SavedIndex) -> None:
    encoder, entries, next_row, matching = saved
    arrays = {
        "vectors": entries.vectors,
        "texts": entries.texts.data,
        "offsets": entries.texts.offsets,
        "rows": np.append(entries.rows, next_row),
        "ids": entries.ids.data,
        "id_offsets": entries.ids.offsets,
        "metadata": entries.metadata.data,
        "metadata_offsets": entries.metadata.offsets,
        "terms": entries.postings.terms,
        "term_places": entries.postings.places,
    }
    facts = {"tinyct_format": str(FORMAT), "model": json.dumps(fingerprint(encoder)), **matching._asdict()}
    with write_folder(path) as staging:
        (staging / "encoder").mkdir()
        encoder.write(staging / "encoder")
        write_safetensors(staging / FILE, arrays, facts)


def read_index(path: str | os.PathLike[str], given: Encoder | None, threads: int | None) -> SavedIndex:
    """With the `given` encoder, or else the index's own. Either must be the model that made the vectors."""
    return read_consistent(path, lambda: _read_folder(path, given, threads))


def _read_folder(path: str | os.PathLike[str], given: Encoder | None, threads: int | None) -> SavedIndex:
    folder = Folder.open(path) if os.path.isdir(os.path.expanduser(path)) else None
    if folder is None or (file := folder.find(FILE)) is None:
        raise TinyctError(f"{path} is not a saved index: it has no {FILE}")
    entries, next_row, facts = _read_file(file)
    vectors = entries.vectors
    home = folder.sub("encoder")
    if migrations.is_old(facts.values):
        encoder = Encoder.from_folder(home, threads=threads)
        matching = _old_matching(encoder)
        made_by = fingerprint(encoder) if _made(encoder, entries, matching, home) else None
    else:
        encoder = Encoder.from_folder(home, threads=threads) if given is None else given
        similarity = facts.choice("similarity", *SIMILARITIES)
        matching = SearchConfig(similarity, facts.get("query_prompt", str), facts.get("document_prompt", str))
        made_by = parse_json(facts.get("model", str), facts.where)
    if given is not None:
        encoder = _as_wide_as(vectors, given)
    if fingerprint(encoder) != made_by:
        advice = f"use its own, {home.name}, unless that has been trained since, or index the texts again"
        if fingerprint(encoder) | {"width": vectors.shape[1]} == made_by:
            advice = f"its vectors have {vectors.shape[1]} values, so give that as truncate_dim"
        if given is None or made_by is None:
            advice = f"{home.name} has changed since, so index the texts again"
        raise TinyctError(f"{path} was made with another model: {advice}")
    if vectors.shape[1] != encoder.get_sentence_embedding_dimension():
        raise TinyctError(f"{file} is damaged: its vectors do not match its encoder")
    return SavedIndex(encoder, entries, next_row, matching)


def _as_wide_as(vectors: np.ndarray, encoder: Encoder) -> Encoder:
    """An index remembers its truncate_dim, for an encoder that has none."""
    width = vectors.shape[1]
    if isinstance(encoder, TextEncoder) and encoder.truncate_dim is None and width < encoder.full_width():
        return encoder.truncated(width)
    return encoder


def fingerprint(encoder: Encoder, samples: int | None = None) -> dict[str, Any]:
    """What decides an encoder's vectors, as JSON: its settings, and its weights or samples of each."""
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


def _read_file(file: os.PathLike[str]) -> tuple[Segment, int, JsonConfig]:
    # Windows cannot replace a file while it is mapped, so nothing could be saved over a loaded index.
    arrays, metadata = read_safetensors(file, mapped=sys.platform != "win32")
    try:
        facts = JsonConfig({**metadata, "tinyct_format": int(metadata["tinyct_format"])}, str(file))
    except (KeyError, ValueError):
        raise TinyctError(f"{file} is damaged: it states no format") from None
    facts.check_format(FORMAT)
    has_rows = not ROW_ARRAYS.isdisjoint(arrays)
    if missing := (TEXT_ARRAYS | ROW_ARRAYS if has_rows else TEXT_ARRAYS) - arrays.keys():
        raise TinyctError(f"{file} is damaged: it has no {min(missing)}")
    vectors = arrays["vectors"]
    texts = StringArray(arrays["texts"], arrays["offsets"], str(file))
    if not texts.is_valid() or vectors.dtype != np.float32 or vectors.shape[:-1] != (len(texts),):
        raise TinyctError(f"{file} is damaged: its vectors do not match its texts")
    if not has_rows:
        return Segment.of(vectors, texts), len(texts), facts

    rows = arrays["rows"]  # the last is the next text's
    if rows.dtype != np.int64 or rows.shape != (len(texts) + 1,) or (rows[:-1] >= rows[1:]).any():
        raise TinyctError(f"{file} is damaged: its rows do not match its texts")
    ids = StringArray(arrays["ids"], arrays["id_offsets"], str(file))
    records = StringArray(arrays["metadata"], arrays["metadata_offsets"], str(file))
    postings = Postings(arrays["terms"], arrays["term_places"])
    are_whole = all(packed.is_valid() and len(packed) == len(texts) for packed in (ids, records))
    if not are_whole or not postings.is_valid():
        raise TinyctError(f"{file} is damaged: its ids or metadata do not match its texts")
    return Segment(vectors, rows[:-1], texts, ids, records, postings), int(rows[-1]), facts


def _old_matching(encoder: Encoder) -> SearchConfig:
    """Format 1 holds unit vectors, whatever measure its model states."""
    if not isinstance(encoder, TextEncoder):
        return SearchConfig("cosine", "", "")
    return SearchConfig("cosine", *migrations.index_prompts(encoder.prompts, encoder.default_prompt_name))


def _made(encoder: Encoder, entries: Segment, matching: SearchConfig, home: Folder) -> bool:
    """Did this encoder make these vectors? Format 1 does not record it, so a few texts are encoded again."""
    vectors, texts = entries.vectors, entries.texts
    saved_since = not migrations.is_old(home.json("config.json"))
    if not len(texts):
        return True
    if not isinstance(encoder, TextEncoder):  # of a picture, only the name is kept
        return not saved_since
    if vectors.shape[1] != encoder.get_sentence_embedding_dimension():
        return False
    rows = np.linspace(0, len(texts) - 1, PROBES).astype(int)
    prompt, prompt_length = encoder.resolve_prompt(matching.document_prompt)
    tokenize = Truncation(encoder.tokenizer, encoder.max_seq_length)
    sequences = (tokenize(prompt + texts[row]) for row in rows)
    again = np.concatenate(list(encoder.embed_sequences(sequences, prompt_length, unit=True)))
    drift = np.linalg.norm(again - vectors[rows], axis=1).max()
    # Nor does it record its precision, so bfloat16 is allowed for unless the folder shows a sign of training.
    is_suspect = saved_since or home.has("training_state.safetensors")
    return drift <= (FLOAT32_DRIFT if is_suspect else BFLOAT16_DRIFT)
