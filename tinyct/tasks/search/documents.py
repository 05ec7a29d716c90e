"""Turn documents into a segment of an index: cut them into passages, and encode those."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.passages import passage_spans
from tinyct.tasks.search.storage import Id, Segment, StringArray, offsets_of

KnownVectors = Callable[[list[str]], tuple[list[int], np.ndarray]]  # which passages have vectors, and those


def encode_documents(
    encoder: Encoder,
    config: SearchConfig,
    texts: Sequence[str],
    ids: Sequence[Id] | None = None,
    records: Sequence[dict[str, Any]] | None = None,
    *,
    known_vectors: KnownVectors | None = None,
    are_files: bool = False,
    progress: bool = False,
) -> Segment:
    packed = StringArray.pack(texts)  # a picture leaves its name
    if not isinstance(encoder, TextEncoder):
        return Segment.of(config.embed_documents(encoder, texts, progress), packed, ids, records)
    spans = [passage_spans(text, encoder, config.document_prompt) for text in texts]
    passages = [text[start:end] for text, some in zip(texts, spans) for start, end in some]

    known, old_vectors = known_vectors(passages) if known_vectors else ([], np.empty(0))
    if known:
        vectors = np.empty((len(passages), old_vectors.shape[1]), np.float32)
        vectors[known] = old_vectors
        new = np.setdiff1d(np.arange(len(passages)), known)
        vectors[new] = config.embed_documents(encoder, [passages[n] for n in new], progress)
    else:
        vectors = config.embed_documents(encoder, passages, progress)

    located = (span for text, some in zip(texts, spans) for span in _with_lines(text, some, are_files))
    table = np.fromiter(located, np.dtype((np.int64, 3)), len(passages))
    first_passages = offsets_of(np.fromiter(map(len, spans), np.int64))
    return Segment.of(vectors, packed, ids, records, (first_passages, table))


def _with_lines(text: str, spans: list[tuple[int, int]], is_file: bool) -> Iterator[tuple[int, int, int]]:
    """Add to each span the number of the line on which it starts; or 0, if the text is no file."""
    line = 1
    previous = 0
    for start, end in spans:
        line += text.count("\n", previous, start)
        previous = start
        yield start, end, line if is_file else 0
