"""SentencePiece's BPE, as in Llama 2: start from characters, and from the bytes of one that has no piece."""

import re
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.bpe import BPE
from tinyct.text.tokenizer.model import Spelling
from tinyct.text.tokenizer.pre_tokenizer import META

BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
PIECE_BYTES = {piece: bytes([byte]) for byte, piece in enumerate(BYTE_PIECES)}
WORD = re.compile(f"{META}*[^{META}]+|{META}+")
ACROSS_WORDS = re.compile(f"[^{META}]{META}")
DECODERS: list[dict[str, Any]] = [
    {"type": "Replace", "pattern": {"String": META}, "content": " "},
    {"type": "ByteFallback"},
    {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0},  # the space that was put before the text
]


class CharacterBPE(BPE):
    settings = ("byte_fallback", "fuse_unk")

    def __init__(self, spec: JsonConfig) -> None:
        super().__init__(spec)
        self.byte_ids = [self.vocab.get(piece) for piece in BYTE_PIECES]
        self.keeps_words_apart = META in self.vocab and not any(map(ACROSS_WORDS.search, self.vocab))
        self.use_decoder(strips=True)

    def use_decoder(self, strips: bool) -> None:
        self.strips = strips
        self.decoder = {"type": "Sequence", "decoders": DECODERS if strips else DECODERS[:-1]}

    def spell(self, word: str) -> Spelling:
        """Spell `word`, which is a whole text: word by word, with the cache, if no piece spans two."""
        if not self.keeps_words_apart or not ACROSS_WORDS.search(word):
            return self.merge(*self.characters(word))
        ids: list[int] = []
        starts: list[int] = []
        for found in WORD.finditer(word):
            pieces, offsets = self.cache.get(found[0]) or self.remember(found[0])
            ids += pieces
            starts += [found.start() + offset for offset in offsets]
        return ids, starts

    def characters(self, word: str) -> tuple[list[int], list[int]]:
        """Return the ids before any merge, and their starts. A piece starts after its leading space."""
        ids: list[int] = []
        starts: list[int] = []
        for start, char in enumerate(word):
            pieces = self.pieces_of(char)
            if "fuse_unk" in self.switches and pieces == ids[-1:] == [self.unk_id]:
                continue
            ids += pieces
            offset = min(start + 1, len(word) - 1) if char == META else start
            starts += [offset] * len(pieces)
        return ids, starts

    def pieces_of(self, char: str) -> list[int]:
        if char in self.vocab:
            return [self.vocab[char]]
        by_byte = [self.byte_ids[byte] for byte in char.encode(errors="ignore")]
        if None in by_byte:
            by_byte = [self.unk_id]
        return [index for index in by_byte if index is not None]

    def join(self, tokens: list[str]) -> str:
        """Return the tokens' text. Part of a character becomes U+FFFD."""
        parts = (
            PIECE_BYTES.get(token) or token.replace(META, " ").encode(errors="ignore") for token in tokens
        )
        text = b"".join(parts).decode(errors="replace")
        return text.removeprefix(" ") if self.strips else text

    def legacy_files(self) -> dict[str, str]:
        return {}
