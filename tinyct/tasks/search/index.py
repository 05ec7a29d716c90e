"""Search: embed the texts, or images, once, then rank them by their similarity to a query."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from tinyct import backend
from tinyct.data.images import ImageFiles, image_files
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.storage.atomic import PATIENCE, read_consistent, real_path, write_lock
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import iter_texts
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.documents import encode_documents
from tinyct.tasks.search.filters import Condition, checked_filter, checked_records
from tinyct.tasks.search.folder import FolderChanges, FollowedFolder, is_gone
from tinyct.tasks.search.persistence import (
    VECTORS,
    SavedIndex,
    fingerprint,
    read_index,
    saved_version,
    write_index,
)
from tinyct.tasks.search.ranking import Ranker
from tinyct.tasks.search.rerank import fetch_depth, reranked
from tinyct.tasks.search.storage import Hit, Id, Segment, Store, StringArray, checked_ids, new_ids
from tinyct.text.tokenizer import check_text

SAMPLES = 32  # values of each weight by which an index sees, at every use, that its encoder was trained


class Index:
    """Search by the model's similarity function and, unless others are given, with its prompts.

    A long text is cut into passages, and scores as its best one. The search is exact, unless `vectors` is
    "binary": then one bit of each dimension chooses the candidates, and only those are scored exactly.
    Threads may share it. They encode and rank side by side, and take turns to read or change what it holds.
    """

    _by_teacher = False  # whether the encoder is a student of the model that made the vectors

    def __init__(
        self,
        encoder: Encoder,
        *,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        vectors: str = "float32",
    ) -> None:
        if vectors not in VECTORS:
            raise TinyctError(f"vectors is 'float32' or 'binary', not {vectors!r:.40}")
        self.vectors = vectors
        if not isinstance(encoder, Encoder):
            raise TinyctError(f"an Index takes an Encoder, not {type(encoder).__name__}")
        self.encoder = encoder
        self._given_prompts = (query_prompt, document_prompt)
        self._lock = threading.RLock()  # over all that follows
        self._config = SearchConfig.of(encoder, query_prompt, document_prompt)
        self._fingerprint: dict[str, Any] = {}
        self._store = _empty_store(encoder, next_row=0)
        self._folder: FollowedFolder | None = None
        self._versions: dict[Path, Any] = {}  # of each folder, when it was last loaded or saved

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
        texts = self._inputs(texts)
        given_ids = None if ids is None else new_ids(ids, len(texts))
        records = None if metadata is None else checked_records(metadata, len(texts))
        new = self._encode(texts, given_ids, records, progress)
        with self._lock:
            self._store.add(new, given_ids, are_texts=not isinstance(texts, ImageFiles))
            self._compact_if_sparse()

    def add_folder(
        self,
        path: str | os.PathLike[str],
        *,
        glob: str | Sequence[str] | None = None,
        encoding: str | None = None,
        progress: bool = False,
    ) -> FolderChanges:
        """Add a folder's Markdown, reStructuredText and plain text, or the files that `glob` names.

        A file's id is its path within the folder. A second call encodes only what has changed, and drops the
        files that are gone. A file that cannot be read gives a warning, and keeps the text that it had.
        """
        if isinstance(self.encoder, ImageEncoder):
            raise TinyctError("add_folder reads text files: give a folder of pictures to add")
        with self._lock:
            folder = FollowedFolder.of(path, glob, encoding, self._folder)
            texts, unreadable = folder.read()
            for problem in unreadable.values():
                warn(problem)
            before = self._store.files()
            changed = [name for name, text in texts.items() if before.get(name) != text]
            gone = [name for name in before if is_gone(name, texts, unreadable)]
            records = [{"path": name} for name in changed]
            new = self._encode([texts[name] for name in changed], changed, records, progress, are_files=True)
            self._store.add(new, changed, are_texts=True)
            self._store.remove(gone)
            self._compact_if_sparse()
            self._folder = folder
        return FolderChanges(len(changed), len(texts) - len(changed), len(gone), len(unreadable))

    def replace_all(
        self, texts: list[str], ids: list[Id] | None, metadata: list[dict[str, Any]], progress: bool = False
    ) -> None:
        """Hold only these texts, with rows from 0. A passage that was here before is not encoded again."""
        with self._lock:
            if self._folder is not None:
                raise TinyctError(
                    f"this index follows the folder {self._folder.path}, so update it from there"
                )
            new = self._encode(texts, ids, checked_records(metadata, len(texts)), progress)
            self._store = Store(new, next_row=len(new))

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
        hybrid: bool = False,
        rerank: CrossEncoder | None = None,
        rerank_depth: int | None = None,
    ) -> list[Hit] | list[list[Hit]]:
        """Return the `top` nearest texts, best first; ties go by row. Many queries give a list each.

        `where` keeps the texts whose metadata has, under each of its keys, that value or one of those listed,
        or a value that compares as asked: {"$gte": 1990}. `hybrid` adds BM25, the score of keyword search.
        A cross-encoder `rerank` reorders the `rerank_depth` nearest, and its scores are then the hits'.
        """
        top = check_count("top", top, 1)
        depth = fetch_depth(top, rerank, rerank_depth)
        if (rerank is not None or hybrid) and isinstance(self.encoder, ImageEncoder):
            what = "a hybrid search matches words" if hybrid else "a cross-encoder reranks texts"
            raise TinyctError(f"{what}, and this index holds images")
        conditions = checked_filter(where)
        config = self._check_encoder()
        queries = self._inputs(query)
        vectors = config.embed_queries(self.encoder, queries)
        ranker = self._ranker(conditions, hybrid)
        with backend.threads(self.encoder.threads):
            rankings = ranker.best_texts(list(queries), vectors, depth)
        segment = ranker.segment
        if rerank is not None:
            rankings = reranked(rerank, queries, segment, rankings, top)
        hits = [list(map(segment.hit, passages.tolist(), scores.tolist())) for scores, passages in rankings]
        is_single = queries.single if isinstance(queries, ImageFiles) else isinstance(query, str)
        return hits[0] if is_single else hits

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one folder with the texts, their vectors and the encoder that they belong to.

        If another index was saved there since this one last loaded or saved it, the save is refused.
        """
        self._check_own_vectors()
        with self._lock, write_lock(path, PATIENCE):
            config = self._check_encoder()
            place = real_path(path)
            version = saved_version(path)
            if version is not None and self._versions.get(place, version) != version:
                raise TinyctError(
                    f"{path} has been saved by another program since this index opened it, and that change "
                    "would be lost: load it again and repeat your change, or save to another folder"
                )
            store = self._store = self._store.compacted()
            saved = SavedIndex(self.encoder, store.entries(), store.next_row, config)
            try:
                write_index(path, saved._replace(vectors=self.vectors, folder=self._folder))
            finally:  # a save that was interrupted may have been committed
                self._versions = self._versions | {place: saved_version(path)}

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        encoder: Encoder | None = None,
        device: str = "cpu",
        threads: int | None = None,
        precision: str = "float32",
        query_prompt: str | None = None,
        document_prompt: str | None = None,
    ) -> "Index":
        """Open a saved index, leaving its texts and vectors on disk.

        An `encoder` must equal the saved one or be distilled from it, and is used instead.
        The index remembers its prompts. Queries may take another; its documents already have theirs.
        """
        computing = {"threads": threads, "precision": precision} if encoder is None else {}
        backend.working_dtype(precision, device)  # a mistake is named here
        saved, version = read_consistent(
            path, lambda: (read_index(path, encoder, **computing), saved_version(path))
        )
        remembered = saved.config
        if document_prompt not in (None, remembered.document_prompt):
            raise TinyctError(
                f"{path} was made with the document prompt {remembered.document_prompt!r:.60}: "
                "for another, index the texts again"
            )
        if query_prompt is None and not saved.by_teacher:  # a student has learned its teacher's prompt
            query_prompt = remembered.query_prompt
        index = cls(saved.encoder.to(device) if encoder is None else saved.encoder, vectors=saved.vectors)
        index._given_prompts = (query_prompt, remembered.document_prompt)
        index._config = index._check_encoder()._replace(similarity=remembered.similarity)
        index._store = Store(saved.segment, saved.next_row)
        index._by_teacher = saved.by_teacher
        index._folder = saved.folder
        index._versions = {real_path(path): version}
        return index

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the lock and the open file, which cannot be copied or pickled."""
        with self._lock:
            segment = dataclasses.replace(self._store.compacted().entries(), vector_file=None)
            return vars(self) | {"_store": Store(segment, self._store.next_row), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _inputs(self, given: Any) -> Any:
        if isinstance(self.encoder, ImageEncoder):
            return image_files(given)
        return [check_text(text) for text in iter_texts(given)]

    def _encode(self, texts: Any, ids: Any, records: Any, progress: bool, are_files: bool = False) -> Segment:
        def known_vectors(passages: list[str]) -> tuple[list[int], np.ndarray]:
            with self._lock:
                return self._store.known_vectors(passages)

        self._check_own_vectors()
        config = self._check_encoder()
        return encode_documents(
            self.encoder,
            config,
            texts,
            ids,
            records,
            known_vectors=known_vectors,
            are_files=are_files,
            progress=progress,
        )

    def _ranker(self, conditions: list[Condition], hybrid: bool = False) -> Ranker:
        """Return a ranker of the texts that are here now, and that meet the conditions."""
        with self._lock:
            if hybrid and len(self._store.removed):  # a removed text must not count in BM25's statistics
                self._store = self._store.compacted()
            segment = self._store.entries()
            masks = [segment.for_passages(self._store.live_mask())] if len(self._store.removed) else []
            similarity = self._config.similarity
        masks += map(segment.filter_mask, conditions)
        allowed = np.logical_and.reduce(masks) if masks else None
        return Ranker(segment, similarity, allowed, self.vectors == "binary", hybrid)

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
