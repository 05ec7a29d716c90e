"""A text that is longer than the model: keep a part of it, or cut it into chunks (Sun et al. 2019)."""

import itertools
from collections.abc import Sequence

from tinyct.errors import TinyctError, check_count
from tinyct.text.blocks import Blocks
from tinyct.text.tokenizer import check_text
from tinyct.text.truncation import Truncation

KEEPING = "head", "tail", "both", "compress"
POOLING = "mean", "max"
LEARNED = "attention", "concat"  # these pool with weights, which only a classifier has
Segmented = tuple[list[int], list[int]]  # ids and their segments


def check_method(method: str, learned: bool = True) -> str:
    if method not in (known := KEEPING + POOLING + LEARNED * learned):
        raise TinyctError(f"long is one of {', '.join(known)}, not {method!r}")
    return method


class Shortening:
    def __init__(self, tokenize: Truncation, method: str, most: int | None = None) -> None:
        """`most` limits the chunks of a text. `tokenize` counts the texts that lose something."""
        self.tokenize, self.tokenizer = tokenize, tokenize.tokenizer
        self.method, self.most, self.pools = method, most, method not in KEEPING

    def __call__(self, texts: Sequence[str], prompt: str = "") -> list[Segmented]:
        """What the model reads of a text or a pair. Each chunk has the prompt, or the shorter of the pair."""
        tokenize, tokenizer = self.tokenize, self.tokenizer
        before, whole = tokenize.cut, tokenize.joined([prompt + check_text(texts[0]), *texts[1:]])
        if self.method == "head" or tokenize.cut == before:
            return [whole]
        room = tokenize.max_length - (
            tokenizer.num_pair_special_tokens if texts[1:] else tokenizer.num_special_tokens
        )
        longer = int(len(texts[-1]) > len(texts[0]))
        other = tokenizer.bare(texts[1 - longer] if texts[1:] else prompt.rstrip(), room // 2 + 1)
        parts = self.parts(texts[longer], room - len(other[: room // 2]), other if texts[1:] else None)
        tokenize.cut -= self.pools and len(parts) <= (self.most or len(parts)) and len(other) <= room // 2
        other, parts = other[: room // 2], parts[: self.most]
        if texts[1:]:
            return [tokenizer.join(*([other, part] if longer else [part, other])) for part in parts]
        return [(ids := tokenizer.join(other + part)[0], [0] * len(ids)) for part in parts]

    def parts(self, text: str, room: int, query: list[int] | None) -> list[list[int]]:
        check_count("the room for a text, within max_length,", room, 1)
        if self.method == "compress":
            sentences = Blocks(text, self.tokenizer, room, merge=False)
            return [
                [token for n in sentences.best(sentences.resemblance(query), room) for token in sentences[n]]
            ]
        if self.pools:  # of equal sizes, since each has an equal say
            ids = self.tokenizer.bare(text)
            count = max(-(-len(ids) // room), 1)
            return [ids[a:b] for a, b in itertools.pairwise(len(ids) * n // count for n in range(count + 1))]
        tail = self.tokenizer.keeping(end=True).bare(text, room + 1)
        first = round(room * 128 / 510) if self.method == "both" and len(tail) > room else 0
        return [self.tokenizer.keeping(end=False).bare(text, first) + tail[first - room :]]
