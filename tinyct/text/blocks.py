"""A long text cut into blocks at its best breaks, and how much each block resembles a query."""

import array
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct.text.marks import SENTENCE_END
from tinyct.text.tokenizer import Tokenizer

PIECE = 1 << 14  # characters tokenised at a time
WORD, CLAUSE, SENTENCE, LINE = range(1, 5)
BREAKS = {  # a block may begin after any of these
    WORD: re.compile(r"\s"),
    CLAUSE: re.compile(r"[,;:.!?)](?=\s)|[，；：、]"),
    SENTENCE: SENTENCE_END,
    LINE: re.compile(r"(?<=[^\w\s,])[ \t\r]*\n|\n[ \t\r]*\n"),  # not where a paragraph is merely wrapped
}


class Blocks(Sequence[list[int]]):
    """Each is as many whole sentences of a paragraph as fit in `size` tokens, or without `merge`, just one.

    A longer sentence is cut at punctuation, or else between words. Only the places are kept: a block is
    tokenised again when it is asked for, so a document takes no more memory than its text.
    """

    def __init__(self, text: str, tokenizer: Tokenizer, size: int, merge: bool = True) -> None:
        self.text, self.tokenizer, self.size = text, tokenizer, size
        self.cuts, self.sizes, at = array.array("q"), array.array("i"), 0  # in characters; in tokens
        while at < len(text):
            piece, first = text[at : at + PIECE], len(self.cuts)
            for start, count in _cut(piece, tokenizer, size, LINE if merge else SENTENCE):
                self.cuts.append(at + start)
                self.sizes.append(count)
            at += len(piece)
            if at < len(text) and len(self.cuts) > first + 1 and self.cuts[-1] > self.cuts[first]:
                at, _ = self.cuts.pop(), self.sizes.pop()  # the last block may go on in the next piece
        self.cuts.append(len(text))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, n: Any) -> Any:
        return self.tokenizer.bare(self.text_of(n))[: self.sizes[n]]

    def text_of(self, n: int) -> str:
        """With the space before it, which in some vocabularies belongs to its first token."""
        return self.text[self.cuts[range(len(self))[n]] : self.cuts[n + 1]]

    def span(self, n: int) -> tuple[int, int]:
        """In characters, without the white space around it."""
        text = self.text_of(n)
        start = self.cuts[n + 1] - len(text.lstrip())
        return start, start + len(text.strip())

    def touching(self, spans: Iterable[tuple[int, int]]) -> np.ndarray:
        """For each block, whether it holds any of these spans of characters."""
        cuts, found = np.asarray(self.cuts), np.zeros(len(self), bool)
        for start, end in spans:
            found |= (cuts[:-1] < end) & (start < cuts[1:])
        return found

    def best(self, scores: Any, room: int, kept: Iterable[int] = ()) -> list[int]:
        """`kept`, and the best others that still fit in `room` tokens, in the order of the text."""
        chosen = set(kept)
        room -= sum(self.sizes[n] for n in chosen)
        for n in map(int, np.argsort(-np.asarray(scores), kind="stable")):
            if n not in chosen and self.sizes[n] <= room and scores[n] > -math.inf:
                chosen.add(n)
                room -= self.sizes[n]
        return sorted(chosen)

    def resemblance(self, query: Iterable[int] | None = None) -> np.ndarray:
        """Each block's TF-IDF cosine with the query's tokens, or with the whole text's."""
        everything: Counter[int] = Counter()
        holders: Counter[int] = Counter()
        for ids in self:
            everything.update(ids)
            holders.update(set(ids))

        def vector(counts: Counter[int]) -> dict[int, float]:
            x = {n: count * math.log((1 + len(self)) / (0.5 + holders[n])) for n, count in counts.items()}
            length = math.hypot(*x.values())
            return {n: value / length for n, value in x.items()}

        wanted = vector(everything if query is None else Counter(query))
        return np.array([sum(x * wanted.get(n, 0) for n, x in vector(Counter(ids)).items()) for ids in self])


def _cut(text: str, tokenizer: Tokenizer, size: int, hard: int) -> Iterator[tuple[int, int]]:
    """Each block's first character and number of tokens. None runs over a break as strong as `hard`."""
    starts = np.array(tokenizer.locate(text)[1], np.int64)
    strength = np.zeros(len(starts) + 1, np.int8)  # of the break before each token
    for level, pattern in BREAKS.items():
        # Up to the white space, if there is any, since a token may begin with it.
        places = [found.start() + len(found[0].rstrip()) for found in pattern.finditer(text)]
        strength[starts.searchsorted(places)] = level
    strength[1:-1][np.diff(starts) == 0], strength[-1], at = -1, LINE, 0  # the bytes of one character
    while at < len(starts):
        ahead = strength[at + 1 : at + size + 1]
        count = (ahead >= hard).argmax() + 1 if ahead.max() >= hard else len(ahead) - ahead[::-1].argmax()
        start = int(starts[at])
        yield start - (text[start - 1 : start] == " " and not text[start].isspace()), int(count)
        at += int(count)
