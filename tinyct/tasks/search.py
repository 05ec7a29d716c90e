"""Search: embed the texts, or images, once, then rank them by their cosine with a query."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, overload

import numpy as np

from tinyct import backend
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_folder
from tinyct.io.packed import PackedTexts
from tinyct.io.pictures import Picture, pictures_of
from tinyct.io.safetensors import read_safetensors, write_safetensors
from tinyct.io.section import Section
from tinyct.models.encoder import Encoder
from tinyct.models.image_encoder import ImageEncoder
from tinyct.models.text_encoder import each_text, of_text
from tinyct.nn.module import Module
from tinyct.tasks.neighbours import nearest
from tinyct.tasks.vectors import DOCUMENT, QUERY, embed
from tinyct.text.tokenizer import check_text

FILE = "index.safetensors"
FORMAT = 1
SAMPLES = 32  # values of each weight by which an index sees, at every use, that its encoder was trained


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
        self._made_by: Any = None
        self._texts: list[str] | PackedTexts = []
        self._rows: dict[str, int] = {}  # a repeated text takes the same vector, so its scores tie exactly
        self._parts: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, texts: str | Iterable[str], *, progress: bool = False) -> None:
        """Adding to a loaded index reads all of it into memory."""
        self._check_encoder()
        texts = self._inputs(texts)
        vectors = embed(self.encoder, texts, progress, role=DOCUMENT)
        if isinstance(self._texts, PackedTexts):
            self._texts = self._read(range(len(self)))
            self._rows = {text: row for row, text in enumerate(self._texts)}
        if known := [n for n, x in enumerate(texts) if x in self._rows and not isinstance(x, Picture)]:
            vectors[known] = self._vectors()[[self._rows[texts[n]] for n in known]]
        self._rows.update((str(text), row) for row, text in enumerate(texts, len(self)))
        self._texts += map(str, texts)  # of a picture, only its name
        self._parts.append(vectors)

    @overload
    def search(self, query: str, top: int = 10) -> list[Hit]: ...  # type: ignore[overload-overlap]
    @overload
    def search(self, query: Iterable[str], top: int = 10) -> list[list[Hit]]: ...
    def search(self, query: str | Iterable[str], top: int = 10) -> list[Hit] | list[list[Hit]]:
        """The `top` nearest texts, best first; ties go by row. Many queries give a list for each."""
        top = check_count("top", top, 1)
        queries = self._inputs(query)
        hits = self._rank(embed(self.encoder, queries, role=QUERY), top)
        return hits[0] if getattr(queries, "single", isinstance(query, str)) else hits

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one folder with the texts, their vectors and the encoder that they belong to."""
        self._check_encoder()
        texts = self._texts if isinstance(self._texts, PackedTexts) else PackedTexts.pack(self._texts)
        write_index(path, self.encoder, self._vectors(), texts)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        encoder: Encoder | None = None,
        device: str = "cpu",
        threads: int | None = None,
    ) -> "Index":
        """The texts and vectors stay on disk. An `encoder` must equal the saved one, and is used instead."""
        folder = Folder.open(path) if os.path.isdir(os.path.expanduser(path)) else None
        if not folder or not (file := folder.find(FILE)):
            raise TinyctError(f"{path} is not a saved index: it has no {FILE}")
        arrays, metadata = read_safetensors(file, mapped=True)
        try:
            version = int(metadata["tinyct_format"])
            Section({"tinyct_format": version}, str(file)).check_format(FORMAT)
            vectors = arrays["vectors"]
            texts = PackedTexts(arrays["texts"], arrays["offsets"])
        except TinyctError:
            raise
        except (KeyError, ValueError) as error:
            raise TinyctError(f"{file} is damaged: {error!r:.80}") from error
        saved = Encoder.from_folder(folder.sub("encoder"), threads=threads)
        width = saved.get_sentence_embedding_dimension()
        if not texts.is_whole() or (vectors.dtype, vectors.shape) != (np.float32, (len(texts), width)):
            raise TinyctError(f"{file} is damaged: its vectors do not match its texts and its encoder")
        index = cls(saved.to(device) if encoder is None else encoder)
        if encoder is not None and _identity(encoder) != _identity(saved):
            own = os.path.join(path, "encoder")
            raise TinyctError(
                f"{path} was made with another model: use its own, {own}, or index the texts again"
            )
        index._check_encoder()
        index._texts = texts
        index._parts = [vectors]
        return index

    def _inputs(self, given: Any) -> Any:
        if isinstance(self.encoder, ImageEncoder):
            return pictures_of(given)
        return [check_text(text) for text in each_text(given)]

    def _rank(self, queries: np.ndarray, top: int) -> list[list[Hit]]:
        self._check_encoder()
        with backend.threads(self.encoder.threads):
            scores, rows = (x.tolist() for x in nearest(queries, self._vectors(), top))
        return [[*map(Hit, found, values, self._read(found))] for found, values in zip(rows, scores)]

    def _read(self, rows: Iterable[int]) -> list[str]:
        try:
            return [self._texts[row] for row in rows]
        except UnicodeDecodeError as error:
            raise TinyctError(f"the index's {FILE} is damaged: a text is not UTF-8") from error

    def _vectors(self) -> np.ndarray:
        if len(self._parts) != 1:
            none = np.empty((0, self.encoder.get_sentence_embedding_dimension()), np.float32)
            self._parts = [np.concatenate([none, *self._parts])]
        return self._parts[0]

    def _check_encoder(self) -> None:
        """Training works in place, and would leave new queries facing old vectors."""
        now = _identity(self.encoder, SAMPLES)
        if not len(self):
            self._made_by = now
            self._parts = []
        elif now != self._made_by:
            raise TinyctError("the encoder has changed since it made this index's vectors: make a new Index")


def write_index(
    path: str | os.PathLike[str], encoder: Encoder, vectors: np.ndarray, texts: PackedTexts
) -> None:
    arrays = {"vectors": vectors, "texts": texts.data, "offsets": texts.offsets}
    with write_folder(path) as staging:
        (staging / "encoder").mkdir()
        encoder.write(staging / "encoder")
        write_safetensors(staging / FILE, arrays, {"tinyct_format": str(FORMAT)})


def _identity(encoder: Encoder, samples: int | None = None) -> Any:
    """What decides an encoder's vectors: its settings, and its weights or evenly spaced samples of each."""
    if isinstance(encoder, ImageEncoder):
        return _digest([encoder.network], samples), encoder.config
    encoder = of_text(encoder)
    return (
        _digest([encoder.transformer, *encoder.layers], samples),
        encoder.tokenizer.encode("Café, 狗 and 42 dogs"),
        encoder.max_seq_length,
        dict(encoder.prompts),
        encoder.default_prompt_name,
        replace(encoder.pooling),
        encoder.get_sentence_embedding_dimension(),  # truncate_dim changes it
    )


def _digest(parts: list[Module], samples: int | None) -> bytes:
    weights = [x.ravel() for part in parts for x in part.state_dict().values()]
    if samples is not None:
        weights = [x[:: max(1, len(x) // samples)] for x in weights]
    joined = backend.to_host(backend.array_module(weights[0]).concatenate(weights))
    return hashlib.sha256(joined.astype(np.float32, copy=False).data).digest()
