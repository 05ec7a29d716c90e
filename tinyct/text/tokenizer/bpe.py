"""BPE: start from a word's smallest pieces, and join adjacent ones in the order that they were learned.

Byte-level BPE, as in GPT-2, starts from bytes. SentencePiece's, as in Llama 2, starts from characters.
"""

import heapq
import json
import re
from itertools import pairwise
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.model import Model, Spelling, read_vocab
from tinyct.text.tokenizer.pre_tokenizer import META

# A vocabulary writes each byte as a visible character: itself in Latin-1, or else one from U+0100 on.
HIDDEN = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
SYMBOLS = [chr(0x100 + HIDDEN.index(byte) if byte in HIDDEN else byte) for byte in range(256)]
BYTES = {symbol: byte for byte, symbol in enumerate(SYMBOLS)}
GONE = -1  # in place of a piece that has joined the one before it


def symbols(word: str) -> list[str]:
    """Return the word's bytes as visible characters. A lone surrogate has no bytes."""
    return [SYMBOLS[byte] for byte in word.encode(errors="ignore")]


class BPE(Model):
    settings: tuple[str, ...] = ("ignore_merges",)  # the switches that tokenizer.json may turn on

    def __init__(self, spec: JsonConfig) -> None:
        spec.only(["type", "vocab", "merges", "unk_token", *self.settings])
        self.switches = {key: True for key in self.settings if spec.get(key, bool, False)}
        super().__init__(read_vocab(spec), spec.get("unk_token", str, None))
        self.decoder = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
        self.merges = [
            each.split(" ") if isinstance(each, str) else each for each in spec.get("merges", list)
        ]
        self.ranks: dict[tuple[int, int], int] = {}
        self.results: list[int] = []  # by rank
        for rank, merge in enumerate(self.merges):
            try:
                left, right = merge
                self.ranks[self.vocab[left], self.vocab[right]] = rank
                self.results.append(self.vocab[left + right])
            except (KeyError, TypeError, ValueError):
                raise spec.error(f"the merge {merge!r:.40} is not two pieces that make a third") from None
        self.unk_id = None if self.unk_token is None else self.vocab.get(self.unk_token)
        self.byte_ids = [self.vocab.get(symbol, self.unk_id) for symbol in SYMBOLS]  # None drops the byte

    def spell(self, word: str) -> Spelling:
        if "ignore_merges" in self.switches and (whole := "".join(symbols(word))) in self.vocab:
            return [self.vocab[whole]], [0]
        ids = []
        starts = []
        for start, char in enumerate(word):
            for byte in char.encode(errors="ignore"):
                index = self.byte_ids[byte]
                if index is not None:
                    ids.append(index)
                    starts.append(start)
        return self.merge(ids, starts)

    def merge(self, ids: list[int], starts: list[int]) -> Spelling:
        """Apply the merges, lowest rank first, then leftmost. Links and a heap keep a long word cheap."""
        ranks = self.ranks
        end = len(ids)
        heap = [(ranks[pair], n) for n, pair in enumerate(pairwise(ids)) if pair in ranks]
        heapq.heapify(heap)
        before = list(range(-1, end))  # the pieces as a doubly linked list
        after = list(range(1, end + 1))
        while heap:
            rank, left = heapq.heappop(heap)
            right = after[left]
            if right == end or ranks.get((ids[left], ids[right])) != rank:  # one of the two has changed since
                continue
            ids[left] = self.results[rank]
            ids[right] = GONE
            after[left] = after[right]
            before[after[right]] = left
            for first, second in (before[left], left), (left, after[left]):  # the two new pairs
                if first >= 0 and second < end:
                    pair = (ids[first], ids[second])
                    if pair in ranks:
                        heapq.heappush(heap, (ranks[pair], first))
        return [i for i in ids if i != GONE], [start for i, start in zip(ids, starts) if i != GONE]

    def join(self, tokens: list[str]) -> str:
        """Return the tokens' text. An added token may be plain text. Part of a character becomes U+FFFD."""
        parts = []
        for token in tokens:
            if BYTES.keys() >= set(token):
                parts.append(bytes(BYTES[symbol] for symbol in token))
            else:
                parts.append(token.encode(errors="ignore"))
        return b"".join(parts).decode(errors="replace")

    def spec(self) -> dict[str, Any]:
        pieces = {"vocab": self.vocab, "merges": self.lines()}
        return {"type": "BPE", "unk_token": self.unk_token, **self.switches, **pieces}

    def lines(self) -> list[str]:
        return [" ".join(merge) for merge in self.merges]

    def legacy_files(self) -> dict[str, str]:
        merges = "".join(line + "\n" for line in ["#version: 0.2", *self.lines()])
        return {"vocab.json": json.dumps(self.vocab), "merges.txt": merges}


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
