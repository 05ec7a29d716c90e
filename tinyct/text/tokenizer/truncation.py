"""Truncate texts to a length, and warn once of how many were cut."""

from collections.abc import Sequence

from tinyct.errors import warn
from tinyct.text.tokenizer import Tokenizer


class TruncatingTokenizer:
    """Call it to tokenise. At the end of its `with` block, it reports how many texts it cut."""

    def __init__(self, tokenizer: Tokenizer, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.seen = 0
        self.cut = 0

    def _count(self, was_cut: bool) -> None:
        self.seen += 1
        if was_cut:
            self.cut += 1

    def __call__(self, text: str) -> list[int]:
        ids, was_cut = self.tokenizer.cut(text, self.max_length)
        self._count(was_cut)
        return ids or self.nothing()

    def nothing(self) -> list[int]:
        """Return the ids of an empty text. GPT-2 adds no special tokens, but the model needs one id."""
        return [self.tokenizer.empty_id]

    def encode_without_special_tokens(self, text: str, room: int | None = None) -> list[int]:
        """Return the ids of the text alone; at most `room` of them, if that is given."""
        if room is None:
            room = self.max_length - self.tokenizer.num_special_tokens
        ids = self.tokenizer.encode_without_special_tokens(text, room + 1)
        self._count(was_cut=len(ids) > room)
        return self.tokenizer.keep(ids, room)

    def share(self, first: str, second: str, room: int) -> tuple[list[int], list[int]]:
        """Return the ids of two texts in `room` tokens. Each gets half, and whatever the other leaves."""
        a, b = (self.tokenizer.encode_without_special_tokens(text, room + 1) for text in (first, second))
        self._count(was_cut=len(a) + len(b) > room)
        room_a = max(room // 2, room - len(b))
        room_b = max(room // 2, room - len(a))
        return a[:room_a], b[:room_b]

    def joined(self, texts: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the ids and segments of one text, or of two as one sequence."""
        if len(texts) == 1:
            ids = self(texts[0])
            return ids, [0] * len(ids)
        ids, segments, was_cut = self.tokenizer.encode_pair(texts[0], texts[1], self.max_length)
        self._count(was_cut)
        if not ids:
            return self.nothing(), [0]
        return ids, segments

    def __enter__(self) -> "TruncatingTokenizer":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.cut and failure is None:
            warn(f"truncated {self.cut:,} of {self.seen:,} texts to {self.max_length} tokens")
