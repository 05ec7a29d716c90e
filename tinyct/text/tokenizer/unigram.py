"""Unigram: each piece has a log-probability, and a word is spelled in the likeliest way (Viterbi)."""

import math
from functools import cached_property
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer.characters import WHITESPACE
from tinyct.text.tokenizer.model import Model, Spelling
from tinyct.text.tokenizer.pre_tokenizer import META

UNKNOWN_PENALTY = 10.0  # SentencePiece puts an unknown character this far below the rarest piece


class Unigram(Model):
    def __init__(self, spec: JsonConfig) -> None:
        spec.only(["type", "vocab", "unk_id"])
        entries = spec.get("vocab", list)
        self.unk_id = spec.get("unk_id", int)
        try:
            pieces = [piece for piece, _ in entries]
            self.scores = [score + 0.0 for _, score in entries]  # float() would accept a string
            is_valid = all(type(piece) is str for piece in pieces) and math.isfinite(sum(self.scores))
        except (TypeError, ValueError, OverflowError):
            is_valid = False
        if not is_valid:
            raise spec.error("'vocab' should list each piece with a finite score")
        if not 0 <= self.unk_id < len(pieces):
            raise spec.error(f"unk_id {self.unk_id} is not in the vocabulary")
        super().__init__(dict(zip(pieces, range(len(pieces)))), pieces[self.unk_id])
        if len(self.vocab) < len(pieces):
            twice = next(piece for index, piece in enumerate(pieces) if self.vocab[piece] != index)
            raise spec.error(f"'vocab' has the piece {twice!r:.40} twice")
        self.unknown_score = min(self.scores) - UNKNOWN_PENALTY
        self.longest = {piece[:2]: len(piece) for piece in sorted(pieces, key=len)}  # by how they start
        self.decoder = {"type": "Metaspace", "replacement": META, "prepend_scheme": "always", "split": True}

    def spell(self, word: str) -> Spelling:
        size = len(word)
        find = self.vocab.get
        scores = self.scores
        best = [0.0] + [-math.inf] * size  # best[n] is the score of the best spelling of word[:n],
        last = [self.unk_id] * (size + 1)  # last[n] the id of its last piece,
        cuts = list(range(-1, size))  # and cuts[n] where that piece starts
        for start in range(size):
            so_far = best[start]
            longest = self.longest.get(word[start : start + 2], 1)
            for end in range(start + 1, min(start + longest, size) + 1):
                index = find(word[start:end])
                if index is not None and so_far + scores[index] > best[end]:
                    best[end] = so_far + scores[index]
                    last[end] = index
                    cuts[end] = start
            if find(word[start]) is None and so_far + self.unknown_score > best[start + 1]:
                best[start + 1] = so_far + self.unknown_score
                last[start + 1] = self.unk_id
                cuts[start + 1] = start

        ids: list[int] = []
        starts: list[int] = []
        end = size
        while end:
            if ids and ids[-1] == last[end] == self.unk_id:  # a run of unknown characters is one token
                del ids[-1], starts[-1]
            ids.append(last[end])
            end = cuts[end]
            starts.append(end)
        return ids[::-1], starts[::-1]

    @cached_property
    def meaningful(self) -> set[str]:
        return set("".join([*self.vocab, WHITESPACE, META]))

    def filler(self, text: str) -> bool:
        return bool(text) and self.meaningful.isdisjoint(text)

    def join(self, tokens: list[str]) -> str:
        return "".join(tokens).removeprefix(META).replace(META, " ")

    def spec(self) -> dict[str, Any]:
        return {"type": "Unigram", "unk_id": self.unk_id, "vocab": list(zip(self.vocab, self.scores))}
