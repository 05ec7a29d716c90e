"""Fit a text that is longer than the model: keep a part of it, or cut it into chunks (Sun et al. 2019)."""

import itertools
import math
from collections.abc import Sequence

from tinyct.errors import TinyctError, check_count
from tinyct.text.chunking import TextBlocks
from tinyct.text.tokenizer import check_text
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

KEEPING = "head", "tail", "both", "compress"
POOLING = "mean", "max"
ENCODING = *KEEPING, *POOLING, "memory"  # for the last, see models/architectures/xl_memory.py
LEARNED = "attention", "concat"  # these pool with weights, which only a classifier has
Segmented = tuple[list[int], list[int]]  # ids and their segments


def check_method(method: str, learned: bool = True) -> str:
    known = (*KEEPING, *POOLING, *LEARNED) if learned else ENCODING
    if method not in known:
        raise TinyctError(f"long is one of {', '.join(known)}, not {method!r}")
    return method


class Shortening:
    def __init__(self, tokenize: TruncatingTokenizer, method: str, most: int | None = None) -> None:
        """Set the method. `most` limits a text's chunks; `tokenize` counts the texts that lose something."""
        self.tokenize = tokenize
        self.tokenizer = tokenize.tokenizer
        self.method = method
        self.most = most
        self.pools = method not in KEEPING

    def __call__(self, texts: Sequence[str], prompt: str = "") -> list[Segmented]:
        """Return the chunks of a text or a pair. Each repeats the prompt, or the pair's shorter text."""
        tokenize = self.tokenize
        tokenizer = self.tokenizer
        cut_before = tokenize.cut
        whole = tokenize.joined([prompt + check_text(texts[0]), *texts[1:]])
        if self.method == "head" or tokenize.cut == cut_before:
            return [whole]

        is_pair = len(texts) > 1
        second_is_longer = len(texts[-1]) > len(texts[0])
        if not is_pair:
            long, short = texts[0], prompt.rstrip()
        elif second_is_longer:
            short, long = texts[:2]
        else:
            long, short = texts[:2]
        specials = tokenizer.num_pair_special_tokens if is_pair else tokenizer.num_special_tokens
        room = tokenize.max_length - specials
        # One id too many shows that the short text does not fit in half of the room.
        short_ids = tokenizer.encode_without_special_tokens(short, room // 2 + 1)
        repeated = short_ids[: room // 2]
        parts = self.parts(long, room - len(repeated), short_ids if is_pair else None)
        kept = parts[: self.most]
        if self.pools and len(kept) == len(parts) and len(repeated) == len(short_ids):
            tokenize.cut -= 1  # it was counted above, but the chunks lose nothing

        if not is_pair:
            chunks = [tokenizer.join(repeated + part)[0] for part in kept]
            return [(ids, [0] * len(ids)) for ids in chunks]
        if second_is_longer:
            return [tokenizer.join(repeated, part) for part in kept]
        return [tokenizer.join(part, repeated) for part in kept]

    def parts(self, text: str, room: int, query: list[int] | None) -> list[list[int]]:
        check_count("the room for a text, within max_length,", room, 1)
        if self.method == "compress":
            sentences = TextBlocks(text, self.tokenizer, room, merge=False)
            best = sentences.best(sentences.tfidf_similarity(query), room)
            return [[token for n in best for token in sentences[n]]]
        if self.pools:  # of equal sizes, since each has an equal say
            ids = self.tokenizer.encode_without_special_tokens(text)
            count = max(math.ceil(len(ids) / room), 1)
            cuts = [len(ids) * n // count for n in range(count + 1)]
            return [ids[start:end] for start, end in itertools.pairwise(cuts)]
        tail = self.tokenizer.with_truncation_side(end=True).encode_without_special_tokens(text, room + 1)
        head_size = 0
        if self.method == "both" and len(tail) > room:
            head_size = round(room * 128 / 510)  # the paper's share
        head = self.tokenizer.with_truncation_side(end=False).encode_without_special_tokens(text, head_size)
        return [head + tail[head_size - room :]]
