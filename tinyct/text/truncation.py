"""Cutting texts to a length, and saying so once."""

from collections.abc import Sequence
from typing import Any

from tinyct.errors import warn
from tinyct.text.tokenizer import Tokenizer


class Truncation:
    """Call it to tokenise. At the end of its `with` block, it reports how many texts it cut."""

    def __init__(self, tokenizer: Tokenizer, max_length: int) -> None:
        self.tokenizer, self.max_length = tokenizer, max_length
        self.seen = self.cut = 0

    def __call__(self, text: str) -> list[int]:
        ids, was_cut = self.tokenizer.cut(text, self.max_length)
        self.seen += 1
        self.cut += was_cut
        return ids or self.nothing()

    def nothing(self) -> list[int]:
        """GPT-2 puts no token around a text, and an empty one must still give a state."""
        return [self.tokenizer.unk_id or 0]

    def bare(self, text: str, room: int | None = None) -> list[int]:
        """Without the tokens around a text; at most `room` ids, if that is given."""
        room = self.max_length - self.tokenizer.num_special_tokens if room is None else room
        ids = self.tokenizer.bare(text, room + 1)
        self.seen += 1
        self.cut += len(ids) > room
        return self.tokenizer.keep(ids, room)

    def share(self, first: str, second: str, room: int) -> tuple[list[int], list[int]]:
        """Two bare texts in `room` tokens. Each may have half, and whatever the other leaves."""
        a, b = (self.tokenizer.bare(text, room + 1) for text in (first, second))
        self.seen += 1
        self.cut += len(a) + len(b) > room
        return a[: max(room // 2, room - len(b))], b[: max(room // 2, room - len(a))]

    def joined(self, texts: Sequence[str]) -> tuple[list[int], list[int]]:
        """One text or two as one sequence: its ids and their segments."""
        if len(texts) == 1:
            return (ids := self(texts[0])), [0] * len(ids)
        ids, segments, was_cut = self.tokenizer.cut_pair(texts[0], texts[1], self.max_length)
        self.seen += 1
        self.cut += was_cut
        return (ids, segments) if ids else (self.nothing(), [0])

    def __enter__(self) -> "Truncation":
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        if self.cut and not failure:
            warn(f"truncated {self.cut:,} of {self.seen:,} texts to {self.max_length} tokens")
