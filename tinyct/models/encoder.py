"""The sentence encoder: text -> tokens -> Transformer -> pooling -> one vector."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import widen
from tinyct.autograd.layers import normalize
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_folder
from tinyct.models.checkpoint import Origin
from tinyct.models.families import BERT, SIZES, sized
from tinyct.models.pooling import Dense, Normalize, Pooling
from tinyct.models.sentence_folder import read_encoder, write_encoder
from tinyct.nn.layers import normal
from tinyct.nn.module import Module
from tinyct.nn.transformer import Batch, Transformer
from tinyct.text.tokenizer import Tokenizer, check_text
from tinyct.text.truncation import Truncation

WINDOW = 4096  # texts tokenised at a time
BATCH_TOKENS = {
    "cpu": 1024,
    "cuda": 32768,
}  # enough to fill the matrix units; on a CPU, no more than its cache


@dataclass(eq=False, repr=False)
class Encoder(Module):
    """Get one from `Encoder.load` or `tinyct.train`. Threads may share it."""

    tokenizer: Tokenizer
    transformer: Transformer
    origin: Origin
    max_seq_length: int
    pooling: Pooling = field(default_factory=Pooling)
    layers: list[Dense | Normalize] = field(default_factory=list)  # applied to the pooled vector
    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt_name: str | None = None
    similarity_fn_name: str = "cosine"
    threads: int | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        check_count("max_seq_length", self.max_seq_length, self.tokenizer.overhead + 1)
        self.get_sentence_embedding_dimension()  # the layers must fit each other

    @classmethod
    def load(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        device: str = "cpu",
        threads: int | None = None,
        precision: str = "float32",
        revision: str | None = None,
        local_files_only: bool = False,
        progress: bool = False,
    ) -> "Encoder":
        """Open a BERT or DistilBERT checkpoint, with its sentence-transformers modules if it has them."""
        backend.device_module(device)  # fail before a download, not after
        backend.working_dtype(precision, device)
        threads = None if threads is None else check_count("threads", threads, 1)
        folder = Folder.open(
            name_or_folder, revision=revision, local_files_only=local_files_only, progress=progress
        )
        return cls(**read_encoder(folder), threads=threads, precision=precision).to(device)

    def save(self, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
        """Write a folder, atomically, that transformers and sentence-transformers open too."""
        if dtype not in ("float32", "float16"):
            raise TinyctError(f"dtype is 'float32' or 'float16', not {dtype!r}")
        with write_folder(path) as staging:
            write_encoder(self, staging, dtype)

    def embed(self, batch: Batch, prompt_length: int = 0) -> Tensor:
        """(N, D), in float32 whatever the precision within."""
        states = self.transformer(batch, backend.working_dtype(self.precision, self.device))
        vectors = self.pooling(widen(states), batch.offsets, prompt_length)
        for layer in self.layers:
            vectors = layer(vectors)
        return vectors

    def forward(
        self, texts: Iterable[str], *, dropout_seed: int | None = None, prompt: str | None = None
    ) -> Tensor:
        """Vectors (N, D) with a gradient, for a loop of your own. Each `dropout_seed` gives another view."""
        prompt, prompt_length = self.resolve_prompt(prompt)
        with Truncation(self.tokenizer, self.max_seq_length) as tokenize:
            sequences = [tokenize(prompt + check_text(text)) for text in each_text(texts)]
        if not sequences:
            raise TinyctError("there are no texts to embed")
        keys = None if dropout_seed is None else fold(dropout_seed, np.arange(len(sequences)))
        with backend.threads(self.threads):
            return self.embed(Batch.pack(sequences, keys), prompt_length)

    def encode(
        self,
        texts: str | Iterable[str],
        *,
        batch_size: int | None = None,
        normalize_embeddings: bool = False,
        prompt: str | None = None,
    ) -> np.ndarray:
        """float32 vectors: (N, D) for N texts, (D,) for one string. `prompt` is put before each text."""
        chunks = self.stream(texts, batch_size, normalize_embeddings, prompt)
        vectors = np.concatenate(
            [np.empty((0, self.get_sentence_embedding_dimension()), np.float32), *chunks]
        )
        return vectors[0] if isinstance(texts, str) else vectors

    def stream(
        self,
        texts: Iterable[str],
        batch_size: int | None = None,
        unit: bool = False,
        prompt: str | None = None,
    ) -> Iterator[np.ndarray]:
        """What `encode` returns, a window of texts at a time, so that memory stays flat."""
        batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        texts, (prompt, prompt_length) = each_text(texts), self.resolve_prompt(prompt)

        def run(sequences: list[Any]) -> np.ndarray:
            with no_grad():
                vectors = self.embed(Batch.pack(sequences), prompt_length)
                return (normalize(vectors) if unit else vectors).data

        with Truncation(self.tokenizer, self.max_seq_length) as tokenize:
            rows = (tuple(tokenize(prompt + check_text(text))) for text in texts)
            while window := list(itertools.islice(rows, max(WINDOW, batch_size or 0))):
                row_of = {ids: n for n, ids in enumerate(dict.fromkeys(window))}  # equal texts, equal vectors
                with backend.threads(self.threads):
                    batches = _batches(list(row_of), batch_size, BATCH_TOKENS[self.device])
                    vectors = np.concatenate(
                        [*map(backend.to_host, backend.share_out(run, batches, self.device))]
                    )
                yield vectors[[row_of[ids] for ids in window]].astype(np.float32, copy=False)

    def similarity(self, a: Any, b: Any) -> np.ndarray:
        """(N, M): each vector of a against each of b, by the cosine unless the model names a measure."""
        if any(np.asarray(x).dtype.kind not in "fiu" for x in (a, b)):
            raise TinyctError("similarity takes vectors: encode the texts first")
        a, b = (np.atleast_2d(np.asarray(x, np.float32)) for x in (a, b))
        if a.ndim != 2 or a.shape[1:] != b.shape[1:]:
            raise TinyctError(f"similarity takes rows of one width, not shapes {a.shape} and {b.shape}")
        if order := {"manhattan": 1, "euclidean": 2}.get(self.similarity_fn_name):
            return -np.array([np.linalg.norm(b - row, order, axis=1) for row in a]).reshape(len(a), len(b))
        if self.similarity_fn_name == "cosine":
            a, b = normalize(Tensor(a)).data, normalize(Tensor(b)).data
        return a @ b.T

    def attention_weights(self, text: str) -> np.ndarray:
        """(layers, heads, L, L) for the L tokens of a text: how much each, by row, attends to each."""
        with Truncation(self.tokenizer, self.max_seq_length) as tokenize, no_grad():
            weights = self.transformer.attention_weights(Batch.pack([tokenize(text)]))
        return np.stack([backend.to_host(layer) for layer in weights])

    def resolve_prompt(self, prompt: str | None) -> tuple[str, int]:
        """The prompt, or else the model's default; and how many tokens of a text it is, [CLS] included."""
        prompt = self.prompts.get(self.default_prompt_name or "", "") if prompt is None else prompt
        ids = self.tokenizer.encode(prompt, self.max_seq_length)
        return prompt, len(ids) - (ids[-1] in self.tokenizer.special_ids) if prompt and ids else 0

    def get_sentence_embedding_dimension(self) -> int:
        width = self.transformer.config.width * len(self.pooling.modes)
        for layer in self.layers:
            if isinstance(layer, Dense):
                if layer.linear.weight.shape[1] != width:
                    raise TinyctError(
                        f"a Dense module takes {layer.linear.weight.shape[1]} values, and gets {width}"
                    )
                width = layer.linear.weight.shape[0]
        return width

    @property
    def device(self) -> str:
        return backend.device_of(self.transformer.tokens.weight.data)


def new_encoder(texts: Iterable[str], size: str, max_length: int, vocab_size: int, seed: int) -> Encoder:
    """An untrained BERT, with a vocabulary learned from the texts."""
    if size not in SIZES:
        raise TinyctError(f"size is one of {', '.join(SIZES)}, not {size!r}")
    tokenizer, init = Tokenizer.learn(texts, vocab_size), normal(seed)
    config = sized(size, tokenizer.vocab_size, max(max_length, 512))
    pooler = {"pooler.dense.weight": np.eye(config.width), "pooler.dense.bias": np.zeros(config.width)}
    origin = Origin(BERT, {"pad_token_id": tokenizer.pad_id}, pooler)
    return Encoder(tokenizer, Transformer(config, init), origin, max_length)


def each_text(texts: Any) -> Iterator[str]:
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise TinyctError(f"expected a text or a list of texts, not {type(texts).__name__}")
    return iter([texts] if isinstance(texts, str) else texts)


def _batches(sequences: list[Any], batch_size: int | None, tokens: int) -> list[list[Any]]:
    """Runs of `batch_size` sequences, or else of equal shares of about `tokens` tokens."""
    if batch_size:
        return [sequences[start : start + batch_size] for start in range(0, len(sequences), batch_size)]
    ends = np.cumsum([len(ids) for ids in sequences])
    count = -(-ends[-1] // tokens)
    cuts = [0, *np.searchsorted(ends, np.linspace(0, ends[-1], count + 1)[1:], side="right")]
    return [sequences[start:stop] for start, stop in itertools.pairwise(cuts) if stop > start]
