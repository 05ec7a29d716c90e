"""Cutting texts to a length, and saying so once."""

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
        return ids

    def __enter__(self) -> "Truncation":
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        if self.cut and not failure:
            warn(f"truncated {self.cut:,} of {self.seen:,} texts to {self.max_length} tokens")
