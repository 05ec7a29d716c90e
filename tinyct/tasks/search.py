"""Search: embed the texts, or images, once, then rank them by their similarity to a query."""

import os
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, overload

import numpy as np

from tinyct import backend
from tinyct.errors import TinyctError, check_count
from tinyct.io.packed import PackedTexts
from tinyct.io.pictures import Picture, Pictures, pictures_of
from tinyct.models.encoder import Encoder
from tinyct.models.image_encoder import ImageEncoder
from tinyct.models.text_encoder import each_text
from tinyct.tasks.neighbours import nearest
from tinyct.tasks.saved_index import identity, read_index, write_index
from tinyct.tasks.vectors import Matching
from tinyct.text.tokenizer import check_text

SAMPLES = 32  # values of each weight by which an index sees, at every use, that its encoder was trained


class Hit(NamedTuple):
    row: int  # the text's place in the order of adding, from 0
    score: float
    text: str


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
        self._matching = Matching.of(encoder, query_prompt, document_prompt)
        self._made_by: dict[str, Any] = {}
        self._texts: list[str] | PackedTexts = []  # only ever grows, so a row keeps its text
        self._rows: dict[str, int] = {}  # a repeated text takes the same vector, so its scores tie exactly
        self._parts: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, texts: str | Iterable[str], *, progress: bool = False) -> None:
        """The texts of one call get consecutive rows. Adding to a loaded index reads it all into memory."""
        matching = self._check_encoder()
        texts = self._inputs(texts)
        vectors = matching.embed_documents(self.encoder, texts, progress)
        with self._lock:
            if isinstance(self._texts, PackedTexts):
                self._texts = list(self._texts)
                self._rows = {text: row for row, text in enumerate(self._texts)}
            known = [n for n, x in enumerate(texts) if x in self._rows and not isinstance(x, Picture)]
            if known:
                vectors[known] = self._vectors()[[self._rows[texts[n]] for n in known]]
            names = [str(text) for text in texts]  # of a picture, only its name is kept
            self._rows.update((name, row) for row, name in enumerate(names, len(self)))
            self._texts.extend(names)
            self._parts.append(vectors)

    @overload
    def search(self, query: str, top: int = 10) -> list[Hit]: ...  # type: ignore[overload-overlap]
    @overload
    def search(self, query: Iterable[str], top: int = 10) -> list[list[Hit]]: ...
    def search(self, query: str | Iterable[str], top: int = 10) -> list[Hit] | list[list[Hit]]:
        """The `top` nearest texts, best first; ties go by row. Many queries give a list for each."""
        top = check_count("top", top, 1)
        matching = self._check_encoder()
        queries = self._inputs(query)
        hits = self._rank(matching.embed_queries(self.encoder, queries), top)
        is_single = queries.single if isinstance(queries, Pictures) else isinstance(query, str)
        return hits[0] if is_single else hits

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one folder with the texts, their vectors and the encoder that they belong to."""
        with self._lock:
            matching = self._check_encoder()
            texts = self._texts if isinstance(self._texts, PackedTexts) else PackedTexts.pack(self._texts)
            write_index(path, self.encoder, self._vectors(), texts, matching)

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
        index._texts = saved.texts
        index._parts = [saved.vectors]
        return index

    def __getstate__(self) -> dict[str, Any]:
        """A lock cannot be copied or pickled."""
        with self._lock:
            texts = self._texts if isinstance(self._texts, PackedTexts) else list(self._texts)
            held = {"_texts": texts, "_rows": dict(self._rows), "_parts": list(self._parts)}
            return vars(self) | held | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _inputs(self, given: Any) -> Any:
        if isinstance(self.encoder, ImageEncoder):
            return pictures_of(given)
        return [check_text(text) for text in each_text(given)]

    def _rank(self, queries: np.ndarray, top: int) -> list[list[Hit]]:
        with self._lock:
            vectors = self._vectors()
            texts = self._texts
        with backend.threads(self.encoder.threads):
            scores, rows = nearest(queries, vectors, top, similarity=self._matching.similarity)
        return [
            [Hit(row, score, texts[row]) for row, score in zip(found, values)]
            for found, values in zip(rows.tolist(), scores.tolist())
        ]

    def _vectors(self) -> np.ndarray:
        """(N, D). The caller holds the lock."""
        if len(self._parts) != 1:
            none = np.empty((0, self.encoder.get_sentence_embedding_dimension()), np.float32)
            self._parts = [np.concatenate([none, *self._parts])]
        return self._parts[0]

    def _check_encoder(self) -> Matching:
        """Training works in place, and would leave new queries facing old vectors.

        While the index is empty, it follows the encoder. This returns how to use it.
        """
        now = identity(self.encoder, SAMPLES)
        with self._lock:
            if not len(self):
                self._matching = Matching.of(self.encoder, *self._given_prompts)
                self._made_by = now
                self._parts = []
            elif now != self._made_by:
                raise TinyctError(
                    "the encoder has changed since it made this index's vectors: make a new Index"
                )
            return self._matching
