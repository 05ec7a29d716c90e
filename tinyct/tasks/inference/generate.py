"""Write text a token at a time, with a causal model or with an encoder and a decoder."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd.basic import widen
from tinyct.errors import TinyctError, check_count, warn
from tinyct.io.storage.json_config import JsonConfig, parse_json
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import Batch
from tinyct.nn.block import Encoded
from tinyct.nn.kv_cache import Cache
from tinyct.tasks.evaluation.metrics import softmax
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

GENERATION = "generation_config.json"


class DecodingState:
    """A language model's KV cache, part of the way through a text. A decoder also has its `source`."""

    def __init__(self, encoder: TextEncoder, source: list[int] | None = None) -> None:
        self.encoder = encoder
        self.cache = Cache()
        self.source = None
        if source:
            with encoder.inference():
                batch = Batch.pack([source])
                self.source = Encoded(encoder.transformer(batch, encoder.dtype), batch.offsets)

    def branch(self) -> "DecodingState":
        """Return a copy that continues from here on its own."""
        other = DecodingState(self.encoder)
        other.cache = self.cache.branch()
        other.source = self.source
        return other

    def read(self, ids: list[int], last: int = 1) -> np.ndarray:
        """Feed tokens to the model, and return the next-token logits (last, V) after the last ones."""
        encoder = self.encoder
        batch = Batch.pack([ids])
        head = encoder.heads["decoder" if self.source else "lm"]
        model = encoder.transformer
        with encoder.inference():
            if self.source:
                states = head.states(batch, self.source, model.tokens, self.cache)
            else:
                states = model(batch, encoder.dtype, cache=self.cache)
            logits = backend.to_host(widen(head(states[-last:], model.tokens)).data)
        if not np.isfinite(logits).all():
            raise TinyctError("the model's logits are not finite")
        return logits


def has_decoder(encoder: TextEncoder) -> bool:
    """Return whether the model is an encoder-decoder. Raise if it cannot generate at all."""
    heads = getattr(encoder, "heads", ())
    if "decoder" not in heads and not ("lm" in heads and encoder.transformer.config.causal):
        raise TinyctError(
            "this model cannot write: take a GPT-2, Llama, Qwen or T5, or train one with gpt, t5 or seq2seq"
        )
    return "decoder" in heads


@dataclass(frozen=True)
class Sampler:
    temperature: float  # 0 takes the likeliest token
    top_k: int  # 0 for no limit
    top_p: float

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k, 0)
        numbers = isinstance(self.temperature, Real) and isinstance(self.top_p, Real)
        if not (numbers and 0 <= self.temperature < math.inf and 0 < self.top_p <= 1):
            raise TinyctError("temperature is at least 0, and top_p is above 0 and at most 1")

    def __call__(self, logits: np.ndarray, rng: np.random.Generator) -> int:
        if not self.temperature:
            return int(logits.argmax())
        k = min(self.top_k or len(logits), len(logits))
        ids = np.argpartition(-logits, k - 1)[:k]
        ids = ids[np.argsort(-logits[ids])]
        with np.errstate(over="ignore"):
            p = softmax((logits[ids].astype(float) - logits.max()) / self.temperature)
        p[np.cumsum(p) - p >= self.top_p] = 0  # the nucleus is the fewest likeliest tokens that reach top_p
        return int(rng.choice(ids, p=p / p.sum()))


def generate(
    encoder: TextEncoder,
    prompt: str,
    *,
    max_tokens: int = 50,
    greedy: bool = False,
    temperature: float = 1.0,
    top_k: int = 50,
    top_p: float = 1.0,
    seed: int | None = None,
    callback: Callable[[str], Any] | None = None,
) -> str:
    """Return the text that continues or answers the prompt. `callback` gets each piece as it comes."""
    sampler = Sampler(0 if greedy else temperature, top_k, top_p)
    max_tokens = check_count("max_tokens", max_tokens, 0)
    rng = np.random.default_rng(None if seed is None else check_count("seed", seed, 0))
    text = ""
    state, ids = start(encoder, prompt)
    tokens = itertools.islice(_sample(state, ids, sampler, rng), max_tokens)
    for piece in _detokenize(encoder, [] if state.source else ids[-1:], tokens):
        text += piece
        if callback:
            callback(piece)
    return text


def start(encoder: TextEncoder, prompt: str) -> tuple[DecodingState, list[int]]:
    """Return a new decoding state, and the tokens that must be fed to it first."""
    is_seq2seq = has_decoder(encoder)
    tokenizer = encoder.tokenizer
    longest = encoder.transformer.config.longest
    if is_seq2seq:
        with TruncatingTokenizer(tokenizer, encoder.max_seq_length) as tokenize:
            source = tokenize(prompt)
        return DecodingState(encoder, source), [tokenizer.pad_id or 0]
    ids = bos_ids(encoder) + tokenizer.encode_without_special_tokens(prompt, longest + 1)
    if len(ids) > longest:
        raise TinyctError(f"the prompt is longer than the model's {longest:,} tokens")
    return DecodingState(encoder), ids or eos_ids(encoder)[:1]


def _sample(
    state: DecodingState, ids: list[int], sampler: Sampler, rng: np.random.Generator
) -> Iterator[int]:
    """Yield sampled tokens, feeding each back to the model, until an end token or the length limit."""
    encoder = state.encoder
    longest = encoder.transformer.config.longest
    ends = eos_ids(encoder)
    while len(state.cache.ids) + len(ids) <= longest:
        logits = state.read(ids)[0, : encoder.tokenizer.vocab_size]  # a model may pad its vocabulary
        token = sampler(logits, rng)
        if token in ends:
            return
        yield token
        ids = [token]
    warn(f"stopped at the model's limit of {longest:,} tokens")


def _detokenize(encoder: TextEncoder, before: list[int], tokens: Iterator[int]) -> Iterator[str]:
    """Yield the text piece by piece. A token's text depends on the last, and a character may span several."""
    ids = [*before]
    decode = encoder.tokenizer.decode
    done = len(decode(ids, skip_special_tokens=True))
    for token in tokens:
        ids.append(token)
        text = decode(ids, skip_special_tokens=True).rstrip("\ufffd")  # without an unfinished character
        if piece := text[done:]:
            done += len(piece)
            yield piece
    if rest := decode(ids, skip_special_tokens=True)[done:]:
        yield rest


def bos_ids(encoder: TextEncoder) -> list[int]:
    """Return the model's start token if its tokenizer puts that before a text, as Llama's does; else []."""
    first = encoder.tokenizer.encode("")[:1]
    is_before_text = first == encoder.tokenizer.encode("a")[:1]
    return first if is_before_text and first == [encoder.origin.config.get("bos_token_id")] else []


def eos_ids(encoder: TextEncoder) -> list[int]:
    """Return the end tokens: first the one that ends a document, then any that end a chat model's turn."""
    if not encoder.transformer.config.causal:
        return [encoder.end_id]
    files = [encoder.origin.config]
    if isinstance(contents := encoder.origin.files.get(GENERATION), bytes):
        files.append(JsonConfig(parse_json(contents, GENERATION), GENERATION).values)
    found: list[Any] = []
    for file in files:
        value = file.get("eos_token_id")
        found += value if isinstance(value, list) else [value]
    return [int(n) for n in found if n in range(encoder.tokenizer.vocab_size)] or [encoder.end_id]
