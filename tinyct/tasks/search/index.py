"""Search: embed the texts, or images, once, then rank them by their similarity to a query."""

import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, overload

import numpy as np

from tinyct import backend
from tinyct.data.images import ImageFiles, image_files
from tinyct.errors import TinyctError, check_count
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import iter_texts
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.filters import Filter, checked_filter, checked_records
from tinyct.tasks.search.hits import Hit, Id, checked_ids, new_ids
from tinyct.tasks.search.knn import nearest
from tinyct.tasks.search.persistence import SavedIndex, fingerprint, read_index, write_index
from tinyct.tasks.search.rerank import fetch_depth, reranked
from tinyct.tasks.search.storage import Segment, Store
from tinyct.tasks.search.string_array import StringArray
from tinyct.text.tokenizer import check_text

SAMPLES = 32  # values of each weight by which an index sees, at every use, that its encoder was trained


class Index:
    """Exact search, by the model's own measure and, unless others are given, with its own prompts.

    Threads may share it. They encode and rank side by side, and take turns to read or change what it holds.
    """

    def __init__(
        self, encoder: Encoder, *, query_prompt: str | None = None, document_prompt: str | None = None
    ) -> None:
        if not isinstance(encoder, Encoder):
            raise TinyctError(f"an Index takes an Encoder, not {type(encoder).__name__}")
        self.encoder = encoder
        self._given_prompts = (query_prompt, document_prompt)
        self._lock = threading.RLock()  # over all that follows
        self._matching = SearchConfig.of(encoder, query_prompt, document_prompt)
        self._made_by: dict[str, Any] = {}
        self._store = _empty_store(encoder, next_row=0)

    def __len__(self) -> int:
        """Of the texts that have not been removed or replaced."""
        with self._lock:
            return len(self._store)

    def add(
        self,
        texts: str | Iterable[str],
        *,
        ids: Id | Iterable[Id] | None = None,
        metadata: Mapping[str, Any] | Iterable[Mapping[str, Any] | None] | None = None,
        progress: bool = False,
    ) -> None:
        """The texts get the next rows, which are also their ids by default. A known id is replaced.

        All are added or none. Adding to a loaded index reads it all into memory.
        """
        matching = self._check_encoder()
        texts = self._inputs(texts)
        given_ids = None if ids is None else new_ids(ids, len(texts))
        records = None if metadata is None else checked_records(metadata, len(texts))
        vectors = matching.embed_documents(self.encoder, texts, progress)
        new = Segment.of(vectors, StringArray.pack(texts), given_ids, records)  # a picture leaves its name
        with self._lock:
            self._store.add(new, given_ids, are_texts=not isinstance(texts, ImageFiles))
            self._tidy()

    def remove(self, ids: Id | Iterable[Id]) -> None:
        """All of them or, if one is unknown, none. The other texts keep their rows."""
        ids = checked_ids(ids)
        with self._lock:
            self._store.remove(ids)
            self._tidy()

    @overload
    def search(self, query: str, top: int = 10, **options: Any) -> list[Hit]: ...  # type: ignore[overload-overlap]
    @overload
    def search(self, query: Iterable[str], top: int = 10, **options: Any) -> list[list[Hit]]: ...
    def search(  # type: ignore[misc]
        self,
        query: str | Iterable[str],
        top: int = 10,
        *,
        where: Mapping[str, Any] | None = None,
        rerank: CrossEncoder | None = None,
        rerank_depth: int | None = None,
    ) -> list[Hit] | list[list[Hit]]:
        """The `top` nearest texts, best first; ties go by row. Many queries give a list for each.

        `where` keeps the texts whose metadata has, under each of its keys, that value or one of those listed.
        A cross-encoder `rerank` reorders the `rerank_depth` nearest, and its scores are then the hits'.
        """
        top = check_count("top", top, 1)
        depth = fetch_depth(top, rerank, rerank_depth)
        if rerank is not None and isinstance(self.encoder, ImageEncoder):
            raise TinyctError("a cross-encoder reranks texts, and this index holds images")
        wanted = checked_filter(where)
        matching = self._check_encoder()
        queries = self._inputs(query)
        entries, scores, places = self._nearest(matching.embed_queries(self.encoder, queries), depth, wanted)
        if rerank is not None:
            scores, places = reranked(rerank, queries, entries.texts, places, top)
        hits = [list(map(entries.hit, found, values)) for found, values in zip(places, scores)]
        is_single = queries.single if isinstance(queries, ImageFiles) else isinstance(query, str)
        return hits[0] if is_single else hits

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one folder with the texts, their vectors and the encoder that they belong to."""
        with self._lock:
            matching = self._check_encoder()
            store = self._store.compacted()
            write_index(path, SavedIndex(self.encoder, store.entries(), store.next_row, matching))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        encoder: Encoder | None = None,
        device: str = "cpu",
        threads: int | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
    ) -> "Index":
        """The texts and vectors stay on disk. An `encoder` must equal the saved one, and is used instead.

        The index remembers its prompts. Queries may take another; its documents already have theirs.
        """
        saved = read_index(path, encoder, threads)
        remembered = saved.matching
        if document_prompt not in (None, remembered.document_prompt):
            raise TinyctError(
                f"{path} was made with the document prompt {remembered.document_prompt!r:.60}: "
                "for another, index the texts again"
            )
        if query_prompt is None:
            query_prompt = remembered.query_prompt
        index = cls(saved.encoder.to(device) if encoder is None else saved.encoder)
        index._given_prompts = (query_prompt, remembered.document_prompt)
        index._matching = index._check_encoder()._replace(similarity=remembered.similarity)
        index._store = Store(saved.entries, saved.next_row)
        return index

    def __getstate__(self) -> dict[str, Any]:
        """A lock cannot be copied or pickled."""
        with self._lock:
            return vars(self) | {"_store": self._store.compacted(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _inputs(self, given: Any) -> Any:
        if isinstance(self.encoder, ImageEncoder):
            return image_files(given)
        return [check_text(text) for text in iter_texts(given)]

    def _nearest(
        self, queries: np.ndarray, top: int, wanted: Filter
    ) -> tuple[Segment, list[list[float]], list[list[int]]]:
        """The entries that were searched; and for each query, the scores and places of its nearest."""
        with self._lock:
            entries = self._store.entries()
            allowed = self._store.present()
            similarity = self._matching.similarity
        allowed &= entries.passing(wanted)
        with backend.threads(self.encoder.threads):
            scores, places = nearest(queries, entries.vectors, top, similarity=similarity, allowed=allowed)
        return entries, scores.tolist(), places.tolist()

    def _tidy(self) -> None:
        """Removed texts cost memory and time, so they never outnumber the rest. The caller holds the lock."""
        if len(self._store.removed) > len(self._store):
            self._store = self._store.compacted()

    def _check_encoder(self) -> SearchConfig:
        """Training works in place, and would leave new queries facing old vectors.

        While the index is empty, it follows the encoder. This returns how to use it.
        """
        now = fingerprint(self.encoder, SAMPLES)
        with self._lock:
            if not len(self):
                self._matching = SearchConfig.of(self.encoder, *self._given_prompts)
                self._made_by = now
                self._store = _empty_store(self.encoder, self._store.next_row)
            elif now != self._made_by:
                raise TinyctError(
                    "the encoder has changed since it made this index's vectors: make a new Index"
                )
            return self._matching


def _empty_store(encoder: Encoder, next_row: int) -> Store:
    vectors = np.empty((0, encoder.get_sentence_embedding_dimension()), np.float32)
    return Store(Segment.of(vectors, StringArray.pack([])), next_row)
