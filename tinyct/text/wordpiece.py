"""WordPiece: spell a word with the longest piece that fits, again and again ("un", "##afford", "##able")."""

import re
from collections.abc import Iterable

MAX_CHARS = 100
CACHED_WORDS = 1 << 16


class WordPiece:
    def __init__(
        self, vocab: dict[str, int], unk_token: str, prefix: str = "##", max_chars: int = MAX_CHARS
    ) -> None:
        self.vocab = vocab
        self.unk_token = unk_token
        self.prefix = prefix  # marks a piece that goes on from another
        self.max_chars = max_chars  # a longer word is unknown
        self.longest = max(map(len, vocab))
        self.cache: dict[str, tuple[int, ...]] = {}

    def encode(self, words: Iterable[str]) -> list[int]:
        ids: list[int] = []
        cached = self.cache.get
        for word in words:
            ids += cached(word) or self.remember(word)
        return ids

    def remember(self, word: str) -> tuple[int, ...]:
        # No lock: threads that race here can only repeat work.
        if len(word) > self.max_chars:
            return (self.vocab[self.unk_token],)
        if len(self.cache) >= CACHED_WORDS:
            self.cache.clear()
        self.cache[word] = ids = self.spell(word)
        return ids

    def spell(self, word: str) -> tuple[int, ...]:
        """The pieces of one word. If any part of it can't be spelled, all of it is unknown."""
        ids, start, prefix = [], 0, ""
        while start < len(word):
            for end in range(min(len(word), start + self.longest), start, -1):
                if (piece := prefix + word[start:end]) in self.vocab:
                    break
            else:
                return (self.vocab[self.unk_token],)
            ids.append(self.vocab[piece])
            start, prefix = end, self.prefix
        return tuple(ids)

    def join(self, tokens: list[str]) -> str:
        """Pieces back to text. The spacing is a guess, since splitting forgot it."""
        rest = (t[len(self.prefix) :] if t.startswith(self.prefix) else " " + t for t in tokens[1:])
        return re.sub(r" (?=[.,!?])", "", "".join([*tokens[:1], *rest]))
