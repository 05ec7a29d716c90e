"""Getting the vectors that the other tasks work on: from an encoder, or from the caller."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.images import ImageFile, holds_images, load_images
from tinyct.errors import TinyctError
from tinyct.io.reader import Source, read_texts
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES
from tinyct.models.checkpoints.weights import is_finite
from tinyct.models.encoder import Encoder, track
from tinyct.models.text_encoder import TextEncoder


class SearchConfig(NamedTuple):
    """The similarity function of a search, and the prompts that go before queries and documents."""

    similarity: str
    query_prompt: str
    document_prompt: str

    @classmethod
    def of(
        cls, encoder: Encoder, query_prompt: str | None = None, document_prompt: str | None = None
    ) -> "SearchConfig":
        """Return the model's search config, with any prompt that is given in place of the model's."""
        return cls(
            similarity_of(encoder),
            _prompt(encoder, "query", query_prompt),
            _prompt(encoder, "document", document_prompt),
        )

    def embed_queries(self, encoder: Encoder, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        return embed(encoder, texts, progress, unit=self.similarity == "cosine", prompt=self.query_prompt)

    def embed_documents(self, encoder: Encoder, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        return embed(encoder, texts, progress, unit=self.similarity == "cosine", prompt=self.document_prompt)


def similarity_of(encoder: Encoder) -> str:
    _check_encoder(encoder)
    name = encoder.similarity_fn_name
    if name not in SIMILARITIES:
        raise TinyctError(f"similarity_fn_name is one of {', '.join(SIMILARITIES)}, not {name!r:.40}")
    return name


def _prompt(encoder: Encoder, role: str, given: str | None) -> str:
    if given is not None and not isinstance(given, str):
        raise TinyctError(f"the {role} prompt should be a text, not {type(given).__name__}")
    if isinstance(encoder, TextEncoder):
        return encoder.prompt_for(role) if given is None else given
    if given:
        raise TinyctError(f"a {role} prompt does not apply to images")
    return ""


def _check_encoder(encoder: Encoder) -> None:
    if not isinstance(encoder, Encoder):
        raise TinyctError(f"expected an Encoder, not {type(encoder).__name__}")


def embed(
    encoder: Encoder,
    texts: Sequence[str],
    progress: bool = False,
    *,
    unit: bool = True,
    prompt: str | None = None,
) -> np.ndarray:
    """Return the vectors (N, D) of texts or images. Equal texts get exactly equal vectors."""
    _check_encoder(encoder)
    if len(texts):
        check_modality(encoder, isinstance(texts[0], ImageFile), f"{texts[0]!r:.60}")
    vectors = np.empty((len(texts), encoder.get_sentence_embedding_dimension()), np.float32)
    rows = np.arange(len(texts))
    first_rows = rows  # the first row with the same input; images that share a name may differ
    if isinstance(encoder, TextEncoder):
        first_row: dict[str, int] = {}
        first_rows = np.array([first_row.setdefault(text, row) for row, text in enumerate(texts)], np.int64)
        texts = list(first_row)
    is_first = first_rows == rows
    unfilled = rows[is_first]
    for chunk in track(encoder.stream(texts, unit=unit, prompt=prompt), progress, len(texts)):
        vectors[unfilled[: len(chunk)]] = chunk
        unfilled = unfilled[len(chunk) :]
    vectors[~is_first] = vectors[first_rows[~is_first]]
    return vectors


def load_inputs(encoder: Encoder, path: str, **read_options: Any) -> Iterable[str]:
    """Return a model's input for each row of a file: texts or images, whichever the model reads."""
    check_modality(encoder, holds_images(path), path)
    if encoder.kind == IMAGES:
        return load_images(path, **read_options)
    return read_texts(Source(path, **read_options))


def check_modality(encoder: Encoder, is_images: bool, name: str) -> None:
    if is_images and encoder.kind != IMAGES:
        raise TinyctError(f"this model reads text, and {name} is images or a folder")
    if not is_images and encoder.kind == IMAGES:
        raise TinyctError(f"this model reads images, and {name} is no picture, folder, .npz or .npy")


def as_vectors(x: Any, like: np.ndarray | None = None) -> np.ndarray:
    """Return a caller's vectors as float32 (N, D), checking that they are as wide as those of `like`."""
    try:
        array = np.asarray(x)
    except ValueError:
        raise TinyctError("the vectors should all have one width") from None
    if array.dtype.kind not in "fiub":
        raise TinyctError("expected vectors of numbers: encode texts first, and make a sparse matrix dense")
    if array.ndim != 2 or not array.size or (like is not None and array.shape[1] != like.shape[1]):
        width = "width" if like is None else like.shape[1]
        raise TinyctError(f"expected vectors of shape (rows, {width}), at least one, not {array.shape}")
    array = array.astype(np.float32, copy=False)
    if not is_finite(array):
        raise TinyctError("the vectors hold NaN or infinity")
    return array


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("nd,nd->n", x, x, dtype=np.float64))
    return x / np.where(lengths, lengths, 1).astype(np.float32)[:, None]
