"""Use the entities of a model that `ernie-entities` trained."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.data.corpus import from_record
from tinyct.errors import TinyctError, warn
from tinyct.models.architectures.ernie_entities import Entities, GivenEntities
from tinyct.models.batching import run_window, windows
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder, require_text_encoder
from tinyct.nn.batch import Batch
from tinyct.text.pretraining.annotations import Line, mark
from tinyct.text.tokenizer.truncation import TruncatingTokenizer


def encode_with_entities(encoder: Encoder, records: Iterable[Any]) -> np.ndarray:
    """Return vectors (N, D) of records such as {"text": ..., "entities": [[start, end, name], ...]}.

    In a plain text, as in a corpus without spans, each run of capitalised words is taken for a name.
    """
    model = require_text_encoder(encoder)
    head = entities_of(model)
    if isinstance(records, str | Mapping):
        raise TinyctError("encode_with_entities takes a list of records or texts")
    lines = [parse_record(record, f"record {n}") for n, record in enumerate(records)]
    with TruncatingTokenizer(model.tokenizer, model.max_seq_length) as tokenize:
        sequences = [tokenize(line.text) for line, _ in lines]
    given = [known_entities(model, line, len(ids), plain) for (line, plain), ids in zip(lines, sequences)]
    warn_of_unknown([line for line, _ in lines], given)

    def run(rows: list[int]) -> Tensor:
        batch = Batch.pack([sequences[n] for n in rows])
        states = head.states(model.transformer, batch, [given[n] for n in rows], model.dtype)
        return model.project(model.pooling(list(states), batch.offsets))

    vectors = [
        run_window(model, run, window, None, size=lambda n: len(sequences[n]))
        for window in windows(iter(range(len(lines))), None)
    ]
    return np.concatenate([np.empty((0, model.get_embedding_dimension()), np.float32), *vectors])


def entities_of(encoder: TextEncoder) -> Entities:
    if "entities" not in encoder.heads:
        raise TinyctError("this model knows no entities: train one with the objective ernie-entities")
    return encoder.heads["entities"]


def parse_record(record: Any, where: str) -> tuple[Line, bool]:
    """Return the text with its spans, and whether it was plain text, whose names are yet to be found."""
    if isinstance(record, str):
        return Line(record), True
    if not isinstance(record, Mapping) or not record.keys() & {"text", "tokens"} or "turns" in record:
        raise TinyctError(f"{where} should be a text, or a record with text and entities, not {record!r:.60}")
    (line,) = from_record(record, where)
    assert isinstance(line, Line)
    return line, False


def known_entities(encoder: TextEncoder, line: Line, length: int, find_names: bool = False) -> GivenEntities:
    """Return the known entities of a text whose sequence has `length` tokens, special tokens included."""
    before, after = encoder.tokenizer.special_token_counts
    tokens = mark([line], encoder.tokenizer, find_names)[: length - before - after]
    given = entities_of(encoder).find(tokens)
    return given._replace(rows=given.rows + before)


def warn_of_unknown(lines: list[Line], given: list[GivenEntities]) -> None:
    marked = sum(len(line.entities) for line in lines)
    used = sum(len(each.rows) for line, each in zip(lines, given) if line.entities)
    if used < marked:
        warn(f"{marked - used:,} of {marked:,} entities have no vector or were cut off, and are plain text")
