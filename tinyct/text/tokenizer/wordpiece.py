"""WordPiece: spell a word with the longest piece that fits, again and again ("un", "##afford", "##able")."""

import re
from functools import cached_property
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.model import MAX_CHARS, Model, Spelling, read_vocab


class WordPiece(Model):
    max_chars: int
    unk_token: str

    def __init__(self, spec: JsonConfig) -> None:
        super().__init__(read_vocab(spec), spec.get("unk_token", str))
        self.prefix = spec.get("continuing_subword_prefix", str, "##")  # marks a piece that follows another
        self.max_chars = spec.get("max_input_chars_per_word", int, MAX_CHARS)
        if not 1 <= self.max_chars <= 10_000:
            raise spec.error(f"max_input_chars_per_word should be from 1 to 10000, not {self.max_chars}")
        self.longest = max(map(len, self.vocab))
        self.decoder = {"type": "WordPiece", "prefix": self.prefix, "cleanup": True}

    def spell(self, word: str) -> Spelling:
        """Return the word's pieces, or one unknown token if any part of it can't be spelled."""
        if len(word) > self.max_chars:
            return [self.vocab[self.unk_token]], [0]
        pieces = self.vocab
        ids = []
        starts = []
        rest = word
        while rest:
            piece = rest[: self.longest]
            while piece and piece not in pieces:
                piece = piece[:-1]
            if not piece:
                return [self.vocab[self.unk_token]], [0]
            ids.append(pieces[piece])
            starts.append(len(word) - len(rest))
            rest = rest[len(piece) :]
            pieces = self.continuations
        return ids, starts

    @cached_property
    def continuations(self) -> dict[str, int]:
        """The pieces that may follow another, without their prefix."""
        marked = (piece for piece in self.vocab if piece.startswith(self.prefix))
        return {piece[len(self.prefix) :]: self.vocab[piece] for piece in marked}

    def filler(self, text: str) -> bool:
        return text.isalnum()

    def join(self, tokens: list[str]) -> str:
        """Return the tokens' text. The spacing is a guess, since splitting forgot it."""
        rest = (t[len(self.prefix) :] if t.startswith(self.prefix) else " " + t for t in tokens[1:])
        return re.sub(r" (?=[.,!?])", "", "".join([*tokens[:1], *rest]))

    def spec(self) -> dict[str, Any]:
        return {
            "type": "WordPiece",
            "unk_token": self.unk_token,
            "continuing_subword_prefix": self.prefix,
            "max_input_chars_per_word": self.max_chars,
            "vocab": self.vocab,
        }

    def legacy_files(self) -> dict[str, str]:
        pieces = {index: piece for piece, index in self.vocab.items() if "\n" not in piece}
        ids = range(max(self.vocab.values()) + 1)
        return {"vocab.txt": "".join(pieces.get(index, "") + "\n" for index in ids)}  # line n is id n
