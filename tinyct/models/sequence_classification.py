"""From a batch of tokens to a classifier's logits, and from those to its scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import widen
from tinyct.autograd.layers import embedding
from tinyct.models.batching import run_window, windows
from tinyct.models.pooling import Pooling, activation_name
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import Batch
from tinyct.text.long_text import Segmented, Shortening
from tinyct.text.tokenizer.truncation import TruncatingTokenizer


def class_logits(encoder: TextEncoder, batch: Batch, texts: np.ndarray | None = None) -> Tensor:
    """Return logits (N, labels). If texts were cut into chunks, text n is sequences texts[n]:texts[n + 1]."""
    states = encoder.transformer(batch, encoder.dtype)  # (T, C)
    summary = Pooling((encoder.origin.family.summary,))  # in most families, the state of [CLS]
    x = summary([states], encoder.state_offsets(batch))  # (sequences, C)
    firsts = batch.offsets[:-1]
    if encoder.heads["classifier"].dense is None:  # as in transformers, the last token that is not padding
        rows = np.where(batch.ids == encoder.origin.config.get("pad_token_id"), 0, np.arange(len(batch.ids)))
        x = widen(embedding(states, ids=np.maximum(np.maximum.reduceat(rows, firsts), firsts)))
    if texts is not None and "long" in encoder.heads:
        x = encoder.heads["long"](x, texts)  # (N, C)
        firsts = firsts[texts[:-1]]
    keys = None if batch.keys is None else batch.keys[firsts]  # the head's dropout takes the first token's
    return encoder.heads["classifier"](x, keys)


def reader(
    encoder: TextEncoder, tokenize: TruncatingTokenizer, method: str = "head", chunks: int | None = None
) -> Callable[[Sequence[str]], list[Segmented]]:
    """Return the function that makes the classifier's sequences of a text, or of a pair."""
    instruction = getattr(encoder.heads.get("classifier"), "config_entries", {}).get("tinyct_instruction")
    if instruction is None:
        return Shortening(tokenize, method, chunks)
    from tinyct.models.architectures.qwen_reranker import PromptedPair

    return PromptedPair(tokenize, instruction, method)


def all_logits(
    encoder: TextEncoder, examples: Iterable[Sequence[str]], batch_size: int | None = None
) -> Iterator[np.ndarray]:
    """Yield the logits of examples, each a text or a few, a window at a time and with no gradient."""
    task = encoder.heads.get("gpt_task")
    long = encoder.heads.get("long")

    def sequences(texts: Sequence[str]) -> tuple[Any, ...]:
        found = task.sequences(tokenize, texts) if task else shorten(texts)
        return tuple((tuple(ids), tuple(segments)) for ids, segments in found)

    def run(groups: list[Any]) -> Tensor:
        if task:
            return task(encoder.transformer, *Batch.pack_groups(groups), encoder.dtype)[0]
        return class_logits(encoder, *Batch.pack_groups(groups))

    def size(group: tuple[Any, ...]) -> int:
        return sum(len(ids) for ids, _ in group)

    with TruncatingTokenizer(encoder.tokenizer, encoder.max_seq_length) as tokenize:
        shorten = reader(encoder, tokenize, long.method, long.chunks) if long else reader(encoder, tokenize)
        for window in windows(map(sequences, examples), batch_size):
            yield run_window(encoder, run, window, batch_size, size)


def score_activation(head: Any) -> str:
    """Name what turns a classifier's logits into scores: "Softmax", or a key of DENSE_ACTIVATIONS."""
    cross_encoder = head.config_entries.get("sentence_transformers")
    if cross_encoder is not None:
        return activation_name(cross_encoder["activation_fn"], "the classifier's activation_fn")
    problem = head.config_entries.get("problem_type")
    if problem == "regression":
        return "Identity"
    if problem == "multi_label_classification" or len(head.labels) == 1:
        return "Sigmoid"
    return "Softmax"
