"""The sentence encoder: text -> tokens -> Transformer -> pooling -> one vector."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.layers import normalize
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError, check_count
from tinyct.io.folder import Folder, write_folder
from tinyct.models.batching import WINDOW, in_batches
from tinyct.models.bilm import BiLM
from tinyct.models.checkpoint import Origin, new_body, new_head
from tinyct.models.families import BERT, IMAGES_TYPE, TRANSFORMER, Family, sized
from tinyct.models.pooling import Dense, Normalize, Pooling
from tinyct.models.sentence_folder import read_encoder, write_encoder
from tinyct.nn.batch import Batch, offsets_of
from tinyct.nn.layers import Init, normal
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer
from tinyct.text.long import Shortening, check_method
from tinyct.text.tokenizer import Tokenizer, check_text
from tinyct.text.truncation import Truncation


@dataclass(eq=False, repr=False)
class Encoder(Module):
    """Get one from `Encoder.load` or `tinyct.train`. Threads may share it."""

    tokenizer: Tokenizer
    transformer: Transformer
    origin: Origin
    max_seq_length: int
    pooling: Pooling = field(default_factory=Pooling)
    layers: list[Dense | Normalize] = field(default_factory=list)  # applied to the pooled vector
    heads: dict[str, Any] = field(default_factory=dict)  # for other uses of the states: see heads.py
    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt_name: str | None = None
    similarity_fn_name: str = "cosine"
    threads: int | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        check_count("max_seq_length", self.max_seq_length, self.tokenizer.num_special_tokens + 1)
        self.get_sentence_embedding_dimension()  # the layers must fit each other
        if isinstance(self.transformer, BiLM):
            self.transformer.spell(self.tokenizer)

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
        """Open a checkpoint, with its heads and its sentence-transformers modules if it has them."""
        backend.device_module(device)  # fail before a download, not after
        backend.working_dtype(precision, device)
        threads = None if threads is None else check_count("threads", threads, 1)
        folder = Folder.open(
            name_or_folder, revision=revision, local_files_only=local_files_only, progress=progress
        )
        return cls.from_folder(folder, threads=threads, precision=precision).to(device)

    @classmethod
    def from_folder(cls, folder: Folder, **computing: Any) -> "Encoder":
        config = folder.json("config.json", None)
        if isinstance(config, dict) and config.get("model_type") == IMAGES_TYPE:
            from tinyct.models.image_encoder import ImageEncoder  # which is built on this class

            return ImageEncoder.from_folder(folder, **computing)
        return cls(**read_encoder(folder), **computing)

    def save(self, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
        """Write a folder, atomically, that transformers and sentence-transformers open too."""
        if dtype not in ("float32", "float16"):
            raise TinyctError(f"dtype is 'float32' or 'float16', not {dtype!r}")
        with write_folder(path) as staging:
            self.write(staging, dtype)

    def write(self, directory: Path, dtype: str = "float32") -> None:
        write_encoder(self, directory, dtype)

    def embed(self, batch: Batch, prompt_length: int = 0, pooling: Pooling | None = None) -> Tensor:
        """(N, D), in float32 whatever the precision within."""
        states = self.transformer.states(batch, self.dtype)
        vectors = (pooling or self.pooling)(states, self.rows(batch), prompt_length)
        for layer in self.layers:
            vectors = layer(vectors)
        return vectors

    def rows(self, batch: Batch) -> np.ndarray:
        """The offsets of the sequences among the states. ELMo has a state for each word, not each token."""
        return (self.transformer.words(batch)[0] if isinstance(self.transformer, BiLM) else batch).offsets

    def summary(self, states: Tensor, batch: Batch) -> Tensor:
        """(N, C): the state that stands for each sequence, which is the first token's in most families."""
        return Pooling((self.origin.family.summary,))([states], self.rows(batch))

    def classify(self, batch: Batch, texts: np.ndarray | None = None) -> Tensor:
        """(N, labels): the classifier's logits. Text n is the chunks texts[n]:texts[n + 1]."""
        x, firsts = self.summary(self.transformer(batch, self.dtype), batch), batch.offsets[:-1]
        if texts is not None and "long" in self.heads:
            x, firsts = self.heads["long"](x, texts), firsts[texts[:-1]]
        return self.heads["classifier"](x, None if batch.keys is None else batch.keys[firsts])

    def head(self, kind: str, init: Init, **options: Any) -> Any:
        """The model's own head of a kind, or else a new one, which from now on is saved with it."""
        if kind not in self.heads:
            family = self.origin.family
            self.heads[kind] = new_head(kind, family, self.transformer.config, init, **options)
            if kind in family.heads and family.heads[kind].names.get("dense") == family.pooler:
                for name, values in self.origin.pooler.items():  # a head that reads the pooler starts from it
                    getattr(self.heads[kind].dense, name.split(".")[-1]).data = np.array(values, np.float32)
        return self.heads[kind]

    def keep_head(self, kind: str, new: Any) -> Any:
        """The model's own head if it has the options of the new one, or else the new one in its place."""
        if kind not in self.heads or self.heads[kind].options != new.options:
            self.heads[kind] = new
        return self.heads[kind]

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
        long: str = "head",
    ) -> np.ndarray:
        """float32 vectors: (N, D) for N texts, (D,) for one string. `prompt` is put before each text.

        `long` is for a text that does not fit: keep its "head", its "tail" or "both"; "compress" it to its
        most typical sentences; or take the "mean" or the "max" of the vectors of its chunks.
        """
        vectors = np.empty((0, self.get_sentence_embedding_dimension()), np.float32)
        for chunk in self.stream(texts, batch_size, normalize_embeddings, prompt, long):
            vectors.resize((len(vectors) + len(chunk), vectors.shape[1]), refcheck=False)  # never held twice
            vectors[-len(chunk) :] = chunk
        return vectors[0] if isinstance(texts, str) else vectors

    def stream(
        self,
        texts: Iterable[str],
        batch_size: int | None = None,
        unit: bool = False,
        prompt: str | None = None,
        long: str = "head",
    ) -> Iterator[np.ndarray]:
        """What `encode` returns, a window of texts at a time, so that memory stays flat."""
        texts, (prompt, prompt_length) = each_text(texts), self.resolve_prompt(prompt)
        with Truncation(self.tokenizer, self.max_seq_length) as tokenize:
            shorten = Shortening(tokenize, check_method(long, learned=False))
            groups = ([ids for ids, _ in shorten([text], prompt)] for text in texts)
            if not shorten.pools:
                yield from self.vectors((ids for (ids,) in groups), prompt_length, unit, batch_size)
            while window := list(itertools.islice(groups, WINDOW // 16)):
                chunks = self.vectors(itertools.chain(*window), prompt_length, False, batch_size)
                x = Pooling((long,))([Tensor(np.concatenate([*chunks]))], offsets_of(window))
                yield (normalize(x) if unit or Normalize in map(type, self.layers[-1:]) else x).data

    def vectors(
        self, sequences: Iterable[list[int]], prompt_length: int, unit: bool, batch_size: int | None = None
    ) -> Iterator[np.ndarray]:
        def run(batch: list[Any]) -> Tensor:
            vectors = self.embed(Batch.pack(batch), prompt_length)
            return normalize(vectors) if unit else vectors

        return in_batches(self, run, map(tuple, sequences), batch_size)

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
        if self.kind != TRANSFORMER:
            raise TinyctError(f"this model is {self.kind}, and has no attention")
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
    def end_id(self) -> int:
        """The token that ends a text. In GPT-2 it also begins one."""
        stated: Any = self.origin.config.get("eos_token_id")
        known = self.transformer.config.causal and stated in range(self.tokenizer.vocab_size)
        return int(stated) if known else Truncation(self.tokenizer, self.max_seq_length)("")[-1]

    @property
    def kind(self) -> str:
        return self.origin.family.kind

    @property
    def dtype(self) -> Any:
        return backend.working_dtype(self.precision, self.device)

    @property
    def device(self) -> str:
        return backend.device_of(self.transformer.tokens.weight.data)


def new_encoder(
    tokenizer: Tokenizer, size: str, max_length: int, seed: int, family: Family = BERT, **settings: Any
) -> Encoder:
    """An untrained model."""
    config = sized(family, size, tokenizer.vocab_size, max(max_length, 512), **settings)
    pooler = {"weight": np.eye(config.width), "bias": np.zeros(config.width)} if family.pooler else {}
    pooler = {f"{family.pooler}.{name}": values for name, values in pooler.items()}
    origin = Origin(family, {"pad_token_id": tokenizer.pad_id}, pooler)
    return Encoder(tokenizer, new_body(family, config, normal(seed)), origin, max_length)


def each_text(texts: Any) -> Iterator[str]:
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise TinyctError(f"expected a text or a list of texts, not {type(texts).__name__}")
    return iter([texts] if isinstance(texts, str) else texts)
