"""The sentence encoder. `stream` is the whole way from texts to vectors:

    tokenize -> batch -> the Transformer's forward pass -> pool

A batch has N texts and T tokens in all, with no padding. C is the model's width, and D that of a vector.
"""

import collections
import copy
import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import widen
from tinyct.autograd.layers import normalize
from tinyct.autograd.noise import fold
from tinyct.backend import Array
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.folder import Folder
from tinyct.models import batching
from tinyct.models.checkpoints import families
from tinyct.models.checkpoints.families import BERT, BILM, TRANSFORMER, Family, SourceCheckpoint
from tinyct.models.checkpoints.sentence_transformers_folder import read_encoder, write_encoder
from tinyct.models.checkpoints.transformers_folder import new_body
from tinyct.models.encoder import Encoder
from tinyct.models.heads import get_head
from tinyct.models.pooling import Layer, Normalize, Pooling, apply_layers, output_width
from tinyct.nn.batch import Batch
from tinyct.nn.layers import Init, normal
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer import Tokenizer, check_text, refuse_table
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}  # for each role


@dataclass(eq=False, repr=False)
class TextEncoder(Encoder):
    tokenizer: Tokenizer
    transformer: Transformer  # or in ELMo, a BiLM
    origin: SourceCheckpoint
    max_seq_length: int
    pooling: Pooling = field(default_factory=Pooling)
    layers: list[Layer] = field(default_factory=list)  # applied to the pooled vector
    heads: dict[str, Any] = field(default_factory=dict)  # see heads.py
    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt_name: str | None = None
    similarity_fn_name: str = "cosine"
    is_sentence_encoder: bool = True  # whether its pooled vectors were trained
    threads: int | None = None
    precision: str = "float32"
    truncate_dim: int | None = None  # only so many of a finished vector's first values are kept
    distilled_from: dict[str, Any] | None = (
        None  # the fingerprint of the teacher whose vector space it shares
    )

    def __post_init__(self) -> None:
        check_count("max_seq_length", self.max_seq_length, self.tokenizer.num_special_tokens + 1)
        self.get_sentence_embedding_dimension()  # the layers must fit each other
        if self.kind == BILM:
            cast(Any, self.transformer).spell(self.tokenizer)

    def embed(
        self, batch: Batch, prompt_length: int | np.ndarray = 0, pooling: Pooling | None = None
    ) -> Tensor:
        """Run the Transformer on a batch and pool its states: (N, D), in float32 whatever the precision."""
        pooling = pooling or self.pooling
        states = self.last_states(batch, len(pooling.last_layers))  # (T, C) for each layer that is pooled
        vectors = pooling(states, self.state_offsets(batch), prompt_length)  # (N, C)
        keys = None if batch.keys is None else batch.keys[batch.offsets[:-1]]  # each text's dropout seed
        return self.project(vectors, keys)  # (N, D)

    def last_states(self, batch: Batch, count: int) -> list[Tensor]:
        """Run the forward pass, and return the hidden states of the last `count` layers."""
        if count == 1 and self.kind == TRANSFORMER:
            return [self.transformer(batch, self.dtype)]
        return list(collections.deque(self.transformer.states(batch, self.dtype), maxlen=count))

    def project(self, vectors: Tensor, keys: np.ndarray | None = None) -> Tensor:
        """Apply the layers that follow the pooling, such as a dense layer or a normalization."""
        vectors = apply_layers(self.layers, vectors, keys)
        return vectors if self.truncate_dim is None else vectors[:, : self.truncate_dim]

    def forward(
        self, texts: Iterable[str], *, dropout_seed: int | None = None, prompt: str | None = None
    ) -> Tensor:
        """Return vectors (N, D) with a gradient, for training. Each `dropout_seed` gives a new view."""
        prompt, prompt_length = self.resolve_prompt(prompt)
        with TruncatingTokenizer(self.tokenizer, self.max_seq_length) as tokenize:
            sequences = [tokenize(prompt + check_text(text)) for text in iter_texts(texts)]
        if not sequences:
            raise TinyctError("there are no texts to embed")
        keys = None if dropout_seed is None else fold(dropout_seed, np.arange(len(sequences)))
        with backend.threads(self.threads):
            return self.embed(Batch.pack(sequences, keys), prompt_length)

    def stream(
        self,
        texts: Iterable[str],
        batch_size: int | None = None,
        unit: bool = False,
        prompt: str | None = None,
        long: str = "head",
    ) -> Iterator[np.ndarray]:
        """Tokenize the texts, and yield their vectors, of length 1 if `unit` is set. `encode` calls this."""
        texts = iter_texts(texts)
        if self.is_for_scoring():
            warn(
                "this model is a cross-encoder or a classifier, made to score texts or pairs with `predict`; "
                "its vectors were not trained to be compared"
            )
        is_plain_checkpoint = not self.is_sentence_encoder and "tinyct_format" not in self.origin.config
        if is_plain_checkpoint and self.tokenizer.has_chat_template:
            warn("texts are encoded as they are, without the model's chat template")
        prompt, prompt_length = self.resolve_prompt(prompt)
        if long != "head":
            from tinyct.models.long_text import stream_long_texts

            yield from stream_long_texts(self, texts, long, prompt, prompt_length, unit, batch_size)
            return
        with TruncatingTokenizer(self.tokenizer, self.max_seq_length) as tokenize:
            sequences = (tokenize(prompt + check_text(text)) for text in texts)
            yield from self.embed_sequences(sequences, prompt_length, unit, batch_size)

    def embed_sequences(
        self,
        sequences: Iterable[list[int]],
        prompt_length: int = 0,
        unit: bool = False,
        batch_size: int | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the vectors of tokenized texts, a few thousand at a time, with no gradient."""

        def embed_batch(batch: list[Any]) -> Tensor:
            vectors = self.embed(Batch.pack(batch), prompt_length)
            return normalize(vectors) if unit else vectors

        for window in batching.windows(map(tuple, sequences), batch_size):
            yield batching.run_window(self, embed_batch, window, batch_size)

    def token_vectors(
        self, texts: Any, batch_size: int | None, prompt: str | None, long: str = "head"
    ) -> Iterator[np.ndarray]:
        """Yield each text's last hidden states (L, C), those of special tokens and the prompt included."""
        texts = iter_texts(texts)
        prompt, _ = self.resolve_prompt(prompt)
        if long == "memory":
            from tinyct.models.architectures.xl_memory import tokens_with_memory

            yield from (tokens_with_memory(self, prompt + check_text(text)) for text in texts)
            return

        def run(sequences: list[Any]) -> Tensor:
            (states,) = self.last_states(Batch.pack(sequences), 1)  # in ELMo, the mix of its layers
            return widen(states)

        def count(ids: Any) -> int:
            return int(self.state_offsets(Batch.pack([ids]))[-1])

        with TruncatingTokenizer(self.tokenizer, self.max_seq_length) as tokenize:
            sequences = (tuple(tokenize(prompt + check_text(text))) for text in texts)
            yield from batching.ragged_in_batches(self, run, sequences, count, batch_size)

    def encode_query(self, texts: Iterable[str], **options: Any) -> Any:
        """Encode with the model's prompt for queries, unless another prompt is given."""
        return self._encode_as("query", texts, options)

    def encode_document(self, texts: Iterable[str], **options: Any) -> Any:
        """Encode with the model's prompt for documents, unless another prompt is given."""
        return self._encode_as("document", texts, options)

    def _encode_as(self, role: str, texts: Iterable[str], options: dict[str, Any]) -> Any:
        if options.get("prompt") is None and options.get("prompt_name") is None:
            options["prompt"] = self.prompt_for(role)
        return self.encode(texts, **options)

    def truncated(self, truncate_dim: int) -> "TextEncoder":
        """Return an encoder that shares these weights, and keeps only the first values of each vector."""
        copied = copy.copy(self)
        copied.truncate_dim = check_count("truncate_dim", truncate_dim, 1)
        return copied

    def with_task(self, name: str) -> "TextEncoder":
        """Return a copy in which ERNIE's vector for that task or role is added to every token's."""
        names = self.heads["task_vectors"].options["names"] if "task_vectors" in self.heads else []
        if not any(names):
            raise TinyctError("this model has no task vectors: ernie2 trains them, and ernie on dialogues")
        if not name or name not in names:
            raise TinyctError(f"the task is one of {', '.join(filter(None, names))}, not {name!r:.40}")
        copied = copy.deepcopy(self)
        vectors = copied.heads.pop("task_vectors").weight.data
        tokens = copied.transformer.tokens.weight
        if names.index(name) > 0:
            tokens.data = tokens.data + vectors[names.index(name)]
        return copied

    def attention_weights(self, text: str) -> np.ndarray:
        """Return (layers, heads, L, L) for a text of L tokens: how much each, by row, attends to each."""
        if self.kind != TRANSFORMER:
            raise TinyctError(f"this model is {self.kind}, and has no attention")
        with TruncatingTokenizer(self.tokenizer, self.max_seq_length) as tokenize, no_grad():
            weights = self.transformer.attention_weights(Batch.pack([tokenize(text)]))
        return np.stack([backend.to_host(layer) for layer in weights])

    def is_for_scoring(self) -> bool:
        """Say whether the model was made for its classifier, or is a sentence encoder that merely has one."""
        head = self.heads.get("classifier")
        if head is None:
            return False
        texts = head.config_entries.get("tinyct_texts")  # how many it reads at once, if it was trained here
        if texts is not None:
            return texts == 2
        return not self.is_sentence_encoder or len(head.labels) == 1

    def prompt_for(self, role: str) -> str:
        """Return the prompt that the model names for a "query" or a "document", even if it is "".

        Without one, it is the model's default, unless that is the other role's.
        """
        for name in PROMPT_NAMES[role]:
            if name in self.prompts:
                return self.prompts[name]
        if any(self.default_prompt_name in names for names in PROMPT_NAMES.values()):
            return ""
        return self.prompts.get(self.default_prompt_name or "", "")

    def prompt_named(self, name: str) -> str:
        """Return a prompt by name. As in sentence-transformers, "query" and "document" default to ""."""
        prompts = dict.fromkeys(PROMPT_NAMES, "") | self.prompts
        if name not in prompts:
            raise TinyctError(f"prompt_name is one of {', '.join(prompts)}, not {name!r:.40}")
        return prompts[name]

    def resolve_prompt(self, prompt: str | None) -> tuple[str, int]:
        """Return the prompt, or else the model's default, and its length in tokens, [CLS] included."""
        if prompt is None:
            prompt = self.prompts.get(self.default_prompt_name or "", "")
        ids = self.tokenizer.encode(prompt, self.max_seq_length)
        if not prompt or not ids:
            return prompt, 0
        length = len(ids) - 1 if ids[-1] in self.tokenizer.special_ids else len(ids)
        return prompt, length

    def state_offsets(self, batch: Batch) -> np.ndarray:
        """Return where each sequence's states start. ELMo has a state for each word, not for each token."""
        if self.kind == BILM:
            batch, _ = cast(Any, self.transformer).words(batch)
        return batch.offsets

    def head(self, kind: str, init: Init, **options: Any) -> Any:
        """Return the model's head of this kind, or else add a new one, which is then saved with it."""
        return get_head(self.heads, kind, self.origin, self.transformer.config, init, **options)

    @classmethod
    def read(cls, folder: Folder, **computing: Any) -> "TextEncoder":
        return read_encoder(folder, functools.partial(cls, **computing))

    def write(self, directory: Path, dtype: str = "float32") -> None:
        write_encoder(self, directory, dtype)

    def get_sentence_embedding_dimension(self) -> int:
        width = self.full_width()
        return width if self.truncate_dim is None else min(width, self.truncate_dim)

    def full_width(self) -> int:
        """Return the width of a vector before `truncate_dim` cuts it."""
        return output_width(self.transformer.config.width, self.pooling, self.layers)

    def gives_unit_vectors(self) -> bool:
        is_untruncated = self.get_sentence_embedding_dimension() == self.full_width()
        return is_untruncated and bool(self.layers) and isinstance(self.layers[-1], Normalize)

    @property
    def end_id(self) -> int:
        """Return the id of the token that ends a text. In GPT-2 it also begins one."""
        eos_id: Any = self.origin.config.get("eos_token_id")
        if self.transformer.config.causal and eos_id in range(self.tokenizer.vocab_size):
            return int(eos_id)
        return TruncatingTokenizer(self.tokenizer, self.max_seq_length)("")[-1]

    @property
    def kind(self) -> str:
        return self.origin.family.kind

    @property
    def dtype(self) -> Any:
        return backend.working_dtype(self.precision, self.device)

    @property
    def body(self) -> Module:
        return self.transformer

    @property
    def any_weight(self) -> Array:
        return self.transformer.tokens.weight.data


def new_encoder(
    tokenizer: Tokenizer, size: str, max_length: int, seed: int, family: Family = BERT, **settings: Any
) -> TextEncoder:
    """Return an untrained encoder with random weights."""
    config = families.config_for_size(family, size, tokenizer.vocab_size, max(max_length, 512), **settings)
    pooler: dict[str, np.ndarray] = {}
    if family.pooler:
        pooler[f"{family.pooler}.weight"] = np.eye(config.width)
        pooler[f"{family.pooler}.bias"] = np.zeros(config.width)
    origin = SourceCheckpoint(family, {"pad_token_id": tokenizer.pad_id}, pooler)
    body = new_body(family, config, normal(seed))
    return TextEncoder(tokenizer, body, origin, max_length, is_sentence_encoder=False)


def require_text_encoder(encoder: Encoder) -> TextEncoder:
    if not isinstance(encoder, TextEncoder):
        given = "this model reads images" if isinstance(encoder, Encoder) else f"{encoder!r:.40} is no model"
        raise TinyctError(f"{given}, and the task needs one that reads text")
    return encoder


def iter_texts(texts: Any) -> Iterator[str]:
    refuse_table(texts)
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise TinyctError(f"expected a text or a list of texts, not {type(texts).__name__}")
    return iter([texts] if isinstance(texts, str) else texts)
