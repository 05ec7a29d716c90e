"""Search: embed the texts once, then rank them by their cosine with a query."""

import json
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_folder
from tinyct.io.safetensors import read_safetensors, write_safetensors
from tinyct.io.section import Section
from tinyct.models.encoder import Encoder, each_text
from tinyct.models.sentence_folder import read_encoder, write_encoder
from tinyct.text.tokenizer import check_text

FILE = "index.safetensors"
FORMAT = 1


class Hit(NamedTuple):
    row: int  # the text's place in the order of adding, from 0
    score: float
    text: str


class Index:
    """Exact search. A model's own prompts named "query" and "document" (or "passage") are used."""

    def __init__(self, encoder: Encoder) -> None:
        if not isinstance(encoder, Encoder):
            raise TinyctError(f"an Index takes an Encoder, not {type(encoder).__name__}")
        self.encoder = encoder
        self._texts: list[str] = []
        self._slots: dict[str, int] = {}  # a repeated text has one vector, so its scores tie exactly
        self._rows: list[int] = []  # each text's slot
        self._chunks: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, texts: str | Iterable[str]) -> None:
        self.add_tracked(texts, iter)

    def add_tracked(self, texts: str | Iterable[str], track: Any) -> None:
        texts = [check_text(text) for text in each_text(texts)]
        new = [text for text in dict.fromkeys(texts) if text not in self._slots]
        prompt = self._prompt("document", "passage", "corpus")
        self._extend(texts, [*track(self.encoder.stream(new, unit=True, prompt=prompt))])

    def search(self, query: str, top: int = 10) -> list[Hit]:
        """The `top` nearest texts, best first; ties go by row."""
        top = check_count("top", top, 1)
        vector = self.encoder.encode(
            check_text(query), normalize_embeddings=True, prompt=self._prompt("query")
        )
        # Unlike BLAS, einsum rounds every row alike, wherever it stands.
        scores = np.einsum("nd,d->n", self._vectors(), vector)[self._rows]
        best = np.argsort(-scores, kind="stable")[:top]
        return [Hit(row, float(scores[row]), self._texts[row]) for row in best.tolist()]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one folder with the texts, their vectors and the encoder that they belong to."""
        arrays = {
            "vectors": self._vectors(),
            "texts": np.frombuffer(json.dumps(self._texts).encode(), np.uint8),
        }
        with write_folder(path) as staging:
            (staging / "encoder").mkdir()
            write_encoder(self.encoder, staging / "encoder")
            write_safetensors(staging / FILE, arrays, {"tinyct_format": str(FORMAT)})

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: str = "cpu", threads: int | None = None
    ) -> "Index":
        folder = Folder.open(path) if os.path.isdir(os.path.expanduser(path)) else None
        if not folder or not (file := folder.find(FILE)):
            raise TinyctError(f"{path} is not a saved index: it has no {FILE}")
        arrays, metadata = read_safetensors(file)
        try:
            version, vectors = int(metadata["tinyct_format"]), arrays["vectors"]
            texts = [check_text(text) for text in json.loads(arrays["texts"].tobytes())]
        except (KeyError, ValueError, TypeError, RecursionError) as error:
            raise TinyctError(f"{file} is damaged: {error!r:.80}") from error
        Section({"tinyct_format": version}, str(file)).check_format(FORMAT)
        index = cls(Encoder(**read_encoder(folder.sub("encoder")), threads=threads).to(device))
        if vectors.shape != (len(set(texts)), index.encoder.get_sentence_embedding_dimension()):
            raise TinyctError(f"{file} is damaged: its vectors do not match its texts and its encoder")
        index._extend(texts, [vectors])
        return index

    def _extend(self, texts: list[str], chunks: list[np.ndarray]) -> None:
        self._chunks += chunks
        self._rows += [self._slots.setdefault(text, len(self._slots)) for text in texts]
        self._texts += texts

    def _vectors(self) -> np.ndarray:
        if len(self._chunks) != 1:
            none = np.empty((0, self.encoder.get_sentence_embedding_dimension()), np.float32)
            self._chunks = [np.concatenate([none, *self._chunks])]
        return self._chunks[0]

    def _prompt(self, *names: str) -> str | None:
        return next((self.encoder.prompts[name] for name in names if self.encoder.prompts.get(name)), None)
