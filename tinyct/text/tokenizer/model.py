"""What WordPiece, BPE and Unigram share: a vocabulary, and a cache of the words that it has spelled."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from tinyct.io.storage.json_config import JsonConfig

MAX_CHARS = 100  # a longer word is neither cached nor learned from
CACHED_WORDS = 1 << 17

Spelling = tuple[Sequence[int], Sequence[int]]  # the ids of a word's pieces, and where in it each starts


class Model(ABC):
    decoder: dict[str, Any]  # tokenizer.json's name for what `join` does
    max_chars: int | None = None  # a longer word is one unknown token

    def __init__(self, vocab: dict[str, int], unk_token: str | None) -> None:
        self.vocab = vocab
        self.unk_token = unk_token
        self.cache: dict[str, Spelling] = {}

    def encode(self, words: Iterable[str]) -> list[int]:
        ids: list[int] = []
        cached = self.cache.get
        for word in words:
            ids += (cached(word) or self.remember(word))[0]
        return ids

    def remember(self, word: str) -> Spelling:
        # No lock: threads that race here can only repeat work.
        if len(word) > MAX_CHARS:
            return self.spell(word)
        if len(self.cache) >= CACHED_WORDS:
            self.cache.clear()
        ids, starts = self.spell(word)
        spelling = (tuple(ids), tuple(starts))
        self.cache[word] = spelling
        return spelling

    def shorten(self, text: str, fillers: str) -> str:
        """Drop the middle of each long run of characters that are `filler`s."""
        if not fillers:
            return text
        char = f"[{re.escape(fillers)}]"
        limit = self.max_chars or MAX_CHARS
        return re.sub(f"(?<!{char})({char}{{{limit}}}){char}+({char})", r"\1\2", text)

    def filler(self, text: str) -> bool:
        """Return whether a long run of this text is one unknown token, whatever its length."""
        return False

    @abstractmethod
    def spell(self, word: str) -> Spelling: ...

    @abstractmethod
    def join(self, tokens: list[str]) -> str:
        """Join pieces back into text."""

    @abstractmethod
    def spec(self) -> dict[str, Any]:
        """Return the "model" of a tokenizer.json."""

    def legacy_files(self) -> dict[str, str]:
        """Return the text of each file that older tools read instead of tokenizer.json."""
        return {}


def read_vocab(model: JsonConfig) -> dict[str, int]:
    vocab: dict[str, int] = model.get("vocab", dict)
    if not vocab or not all(type(index) is int and 0 <= index < 1 << 24 for index in vocab.values()):
        raise model.error("'vocab' should give each piece an id from 0 to 16777215")
    return vocab
