"""From a text's words to a tagger's logits. A word is tagged from the state of its first token.

A text that is too long is read in windows that overlap. Each word is tagged in one of them, away from its
edges, so no tag is lost and none counts twice.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import embedding
from tinyct.errors import check_count
from tinyct.models.architectures.elmo import BiLM
from tinyct.models.batching import ragged_in_batches
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import Batch, join
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.offsets import Words

MARGIN = 1 / 8  # of a window, at each end: context for the words between


class Window(NamedTuple):
    ids: tuple[int, ...]  # with the special tokens
    firsts: tuple[int, ...]  # the position of the first token of each word that is tagged here


def windows_of(words: Words, tokenizer: Tokenizer, max_length: int) -> Iterator[Window]:
    """Yield overlapping windows that between them tag every word once, in order."""
    specials = tokenizer.num_special_tokens
    room = check_count("max_length", max_length, specials + 1) - specials
    margin = int(room * MARGIN)
    last_start = max(len(words.ids) - room, 0)
    done = 0  # words
    while done < len(words.firsts):
        start = min(max(words.firsts[done] - margin, 0), last_start)
        end = start + room
        upto = bisect.bisect_left(words.firsts, end if start == last_start else end - margin)
        ids, _ = tokenizer.join(words.ids[start:end])
        shift = tokenizer.num_leading_tokens - start
        yield Window(tuple(ids), tuple(first + shift for first in words.firsts[done:upto]))
        done = upto


def tag_logits(encoder: TextEncoder, windows: Sequence[Window], keys: Any = None) -> Tensor:
    """Return logits (W, tags) for the windows' W words. `keys`, one for each window, turn dropout on."""
    batch = Batch.pack([window.ids for window in windows], keys)
    states = encoder.transformer(batch, encoder.dtype)  # (T, C)
    rows = join([np.add(window.firsts, start) for window, start in zip(windows, batch.offsets)])  # (W,)
    word_keys = None if batch.keys is None else batch.keys[rows]
    if isinstance(encoder.transformer, BiLM):  # ELMo has a state for each word, not for each token
        rows = encoder.transformer.words(batch)[1].searchsorted(rows, "right") - 1
    return encoder.heads["tagger"](embedding(states, ids=rows), word_keys)


def all_tag_logits(encoder: TextEncoder, texts: Iterable[Words]) -> Iterator[tuple[Words, np.ndarray]]:
    """Yield each text with its logits (words, tags), with no gradient."""
    cut = ((words, list(windows_of(words, encoder.tokenizer, encoder.max_seq_length))) for words in texts)
    ahead, behind = itertools.tee(cut)  # a batch is filled from the texts to come
    logits = ragged_in_batches(
        encoder,
        lambda windows: tag_logits(encoder, windows),
        (window for _, windows in ahead for window in windows),
        row_count=lambda window: len(window.firsts),
        size=lambda window: len(window.ids),
    )
    no_rows = np.empty((0, len(encoder.heads["tagger"].labels)), np.float32)
    for words, windows in behind:
        yield words, np.concatenate([no_rows, *itertools.islice(logits, len(windows))])
