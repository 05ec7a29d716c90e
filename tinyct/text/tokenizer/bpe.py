"""Byte-level BPE: start from a word's bytes, and join adjacent pieces in the order that they were learned."""

import heapq
import json
from itertools import pairwise
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.model import Model, Spelling, read_vocab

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
