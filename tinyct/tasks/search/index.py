"""Search: embed the texts, or images, once, then rank them by their similarity to a query."""

import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, overload

import numpy as np

from tinyct import backend
from tinyct.data.images import ImageFiles, image_files
from tinyct.errors import TinyctError, check_count
from tinyct.io.storage.atomic import read_consistent
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import iter_texts
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.filters import Filter, checked_filter, checked_records
from tinyct.tasks.search.knn import nearest
from tinyct.tasks.search.persistence import SavedIndex, fingerprint, read_index, write_index
from tinyct.tasks.search.rerank import fetch_depth, reranked
from tinyct.tasks.search.storage import Hit, Id, Segment, Store, StringArray, checked_ids, new_ids
from tinyct.text.tokenizer import check_text

SAMPLES = 32  # values of each weight by which an index sees, at every use, that its encoder was trained


class Index:
    """Exact search, by the model's similarity function and, unless others are given, with its prompts.

    Threads may share it. They encode and rank side by side, and take turns to read or change what it holds.
    """

    _by_teacher = False  # whether the encoder is a student of the model that made the vectors

    def __init__(
        self, encoder: Encoder, *, query_prompt: str | None = None, document_prompt: str | None = None
    ) -> None:
        if not isinstance(encoder, Encoder):
            raise TinyctError(f"an Index takes an Encoder, not {type(encoder).__name__}")
        self.encoder = encoder
        self._given_prompts = (query_prompt, document_prompt)
        self._lock = threading.RLock()  # over all that follows
        self._config = SearchConfig.of(encoder, query_prompt, document_prompt)
        self._fingerprint: dict[str, Any] = {}
        self._store = _empty_store(encoder, next_row=0)

    def __len__(self) -> int:
        """Return the number of texts that have not been removed or replaced."""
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
        """Add texts. They get the next rows, which are their ids by default. A known id is replaced.

        All are added or none. Adding to a loaded index reads it all into memory.
        """
        self._check_own_vectors()
        config = self._check_encoder()
        texts = self._inputs(texts)
        given_ids = None if ids is None else new_ids(ids, len(texts))
        records = None if metadata is None else checked_records(metadata, len(texts))
        vectors = config.embed_documents(self.encoder, texts, progress)
        new = Segment.of(vectors, StringArray.pack(texts), given_ids, records)  # a picture leaves its name
        with self._lock:
            self._store.add(new, given_ids, are_texts=not isinstance(texts, ImageFiles))
            self._compact_if_sparse()

    def remove(self, ids: Id | Iterable[Id]) -> None:
        """Remove the texts with these ids or, if one is unknown, none. The other texts keep their rows."""
        ids = checked_ids(ids)
        with self._lock:
            self._store.remove(ids)
            self._compact_if_sparse()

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
        """Return the `top` nearest texts, best first; ties go by row. Many queries give a list each.

        `where` keeps the texts whose metadata has, under each of its keys, that value or one of those listed.
        A cross-encoder `rerank` reorders the `rerank_depth` nearest, and its scores are then the hits'.
        """
        top = check_count("top", top, 1)
        depth = fetch_depth(top, rerank, rerank_depth)
        if rerank is not None and isinstance(self.encoder, ImageEncoder):
            raise TinyctError("a cross-encoder reranks texts, and this index holds images")
        clauses = checked_filter(where)
        config = self._check_encoder()
        queries = self._inputs(query)
        vectors = config.embed_queries(self.encoder, queries)
        segment, scores, positions = self._nearest(vectors, depth, clauses)
        if rerank is not None:
            scores, positions = reranked(rerank, queries, segment.texts, positions, top)
        hits = [list(map(segment.hit, ranking, values)) for ranking, values in zip(positions, scores)]
        is_single = queries.single if isinstance(queries, ImageFiles) else isinstance(query, str)
        return hits[0] if is_single else hits

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one folder with the texts, their vectors and the encoder that they belong to."""
        self._check_own_vectors()
        with self._lock:
            config = self._check_encoder()
            store = self._store.compacted()
            write_index(path, SavedIndex(self.encoder, store.entries(), store.next_row, config))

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
        """Open a saved index, leaving its texts and vectors on disk.

        An `encoder` must equal the saved one or be distilled from it, and is used instead.
        The index remembers its prompts. Queries may take another; its documents already have theirs.
        """
        saved = read_consistent(path, lambda: read_index(path, encoder, threads))
        remembered = saved.config
        if document_prompt not in (None, remembered.document_prompt):
            raise TinyctError(
                f"{path} was made with the document prompt {remembered.document_prompt!r:.60}: "
                "for another, index the texts again"
            )
        if query_prompt is None and not saved.by_teacher:  # a student has learned its teacher's prompt
            query_prompt = remembered.query_prompt
        index = cls(saved.encoder.to(device) if encoder is None else saved.encoder)
        index._given_prompts = (query_prompt, remembered.document_prompt)
        index._config = index._check_encoder()._replace(similarity=remembered.similarity)
        index._store = Store(saved.segment, saved.next_row)
        index._by_teacher = saved.by_teacher
        return index

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the lock, which cannot be copied or pickled."""
        with self._lock:
            return vars(self) | {"_store": self._store.compacted(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _inputs(self, given: Any) -> Any:
        if isinstance(self.encoder, ImageEncoder):
            return image_files(given)
        return [check_text(text) for text in iter_texts(given)]

    def _nearest(
        self, queries: np.ndarray, top: int, clauses: Filter
    ) -> tuple[Segment, list[list[float]], list[list[int]]]:
        """Return the segment searched and, for each query, the scores and positions of its top-k."""
        with self._lock:
            segment = self._store.entries()
            allowed = self._store.live_mask()
            similarity = self._config.similarity
        allowed &= segment.filter_mask(clauses)
        with backend.threads(self.encoder.threads):
            scores, positions = nearest(queries, segment.vectors, top, similarity=similarity, allowed=allowed)
        return segment, scores.tolist(), positions.tolist()

    def _compact_if_sparse(self) -> None:
        """Drop the removed texts once they outnumber the rest. The caller holds the lock."""
        if len(self._store.removed) > len(self._store):  # they cost memory and time
            self._store = self._store.compacted()

    def _check_own_vectors(self) -> None:
        if self._by_teacher:
            raise TinyctError(
                "a student only searches its teacher's index: to change it, open it with the teacher"
            )

    def _check_encoder(self) -> SearchConfig:
        """Return the search config, after checking that the encoder still fits the stored vectors.

        Training works in place, and would leave new queries facing old vectors. An empty index follows along.
        """
        current = fingerprint(self.encoder, SAMPLES)
        with self._lock:
            if not len(self):
                self._config = SearchConfig.of(self.encoder, *self._given_prompts)
                self._fingerprint = current
                self._store = _empty_store(self.encoder, self._store.next_row)
            elif current != self._fingerprint:
                raise TinyctError(
                    "the encoder has changed since it made this index's vectors: make a new Index"
                )
            return self._config


def _empty_store(encoder: Encoder, next_row: int) -> Store:
    vectors = np.empty((0, encoder.get_sentence_embedding_dimension()), np.float32)
    return Store(Segment.of(vectors, StringArray.pack([])), next_row)
