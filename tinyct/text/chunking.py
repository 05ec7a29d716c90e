"""Cut a long text into blocks at its strongest breaks, and rank the blocks against a query by TF-IDF."""

import array
import bisect
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct.text.tokenizer import Tokenizer

# A full stop after a short or a capitalised word, as in "Dr. No", is left alone.
SENTENCE_END = re.compile(
    r"""(?:\b[a-z]{3,20}|[\d)"”])[.!?]+["”’)]?\s+(?=["“]?[A-Z])| [.!?] |[。！？]+[”」』]?"""
)
PIECE = 1 << 14  # characters tokenised at a time
WORD, CLAUSE, SENTENCE, LINE = range(1, 5)
BREAKS = {  # a block may begin after any of these
    WORD: re.compile(r"\s"),
    CLAUSE: re.compile(r"[,;:.!?)](?=\s)|[，；：、]"),
    SENTENCE: SENTENCE_END,
    LINE: re.compile(r"(?<=[^\w\s,])[ \t\r]*\n|\n[ \t\r]*\n"),  # not where a paragraph is merely wrapped
}
TITLED = re.compile(r"(?:\A|(?<=\n\n))([^\n:]{1,100}:) .*")  # a paragraph that starts with "Its title: "


class TextBlocks(Sequence[list[int]]):
    """Blocks of as many whole sentences of a paragraph as fit in `size` tokens; without `merge`, one.

    A longer sentence is cut at punctuation, or else between words. Only the offsets are kept: a block is
    tokenised again when it is asked for, so a document takes no more memory than its text.
    """

    def __init__(self, text: str, tokenizer: Tokenizer, size: int, merge: bool = True) -> None:
        self.text = text
        self.tokenizer = tokenizer
        self.size = size
        self.cuts = array.array("q")  # where each block starts, in characters
        self.sizes = array.array("i")  # in tokens
        self.titles: dict[int, list[int]] = {}  # by block: the ids of the title that is put before it
        position = 0
        while position < len(text):
            piece = text[position : position + PIECE]
            first = len(self.cuts)
            for start, count in _cut(piece, tokenizer, size, LINE if merge else SENTENCE):
                self.cuts.append(position + start)
                self.sizes.append(count)
            position += len(piece)
            if position < len(text) and len(self.cuts) > first + 1 and self.cuts[-1] > self.cuts[first]:
                position = self.cuts.pop()  # the last block may go on in the next piece
                self.sizes.pop()
        self.cuts.append(len(text))

    def repeat_titles(self) -> None:
        """Put a paragraph's title before each of its later blocks, which may only say "he" or "it"."""
        for found in TITLED.finditer(self.text):
            title = self.tokenizer.encode_without_special_tokens(found[1])[: self.size // 4]
            first = bisect.bisect_left(self.cuts, found.end(1))
            stop = bisect.bisect_left(self.cuts, found.end())
            for n in range(first, stop):
                self.titles[n] = title
                self.sizes[n] += len(title)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, n: Any) -> Any:
        ids = self.titles.get(n, []) + self.tokenizer.encode_without_special_tokens(self.text_of(n))
        return ids[: self.sizes[n]]

    def text_of(self, n: int) -> str:
        """Return a block's text with the space before it, which may belong to its first token."""
        checked = range(len(self))[n]  # an IndexError here is what ends a loop over the blocks
        return self.text[self.cuts[checked] : self.cuts[n + 1]]

    def span(self, n: int) -> tuple[int, int]:
        """Return a block's span in characters, without the white space around it."""
        text = self.text_of(n)
        start = self.cuts[n + 1] - len(text.lstrip())
        return start, start + len(text.strip())

    def overlaps(self, spans: Iterable[tuple[int, int]]) -> np.ndarray:
        """Return, for each block, whether it overlaps any of these spans of characters."""
        cuts = np.asarray(self.cuts)
        found = np.zeros(len(self), bool)
        for start, end in spans:
            found |= (cuts[:-1] < end) & (start < cuts[1:])
        return found

    def best(self, scores: np.ndarray | Sequence[float], room: int, kept: Iterable[int] = ()) -> list[int]:
        """Return `kept` and the best other blocks that still fit in `room` tokens, in text order."""
        chosen = set(kept)
        room -= sum(self.sizes[n] for n in chosen)
        for n in map(int, np.argsort(-np.asarray(scores), kind="stable")):
            if n not in chosen and self.sizes[n] <= room and scores[n] > -math.inf:
                chosen.add(n)
                room -= self.sizes[n]
        return sorted(chosen)

    def tfidf_similarity(self, query: Iterable[int] | None = None) -> np.ndarray:
        """Return each block's TF-IDF cosine with the query's tokens, or with the whole text's."""
        term_counts: Counter[int] = Counter()
        block_counts: Counter[int] = Counter()  # how many blocks hold each token
        for ids in self:
            term_counts.update(ids)
            block_counts.update(set(ids))

        def idf(token: int) -> float:
            return math.log((1 + len(self)) / (0.5 + block_counts[token]))

        def vector(counts: Counter[int]) -> dict[int, float]:
            x = {token: count * idf(token) for token, count in counts.items()}
            length = math.hypot(*x.values())
            return {token: value / length for token, value in x.items()}

        wanted = vector(term_counts if query is None else Counter(query))
        cosines = []
        for ids in self:
            block = vector(Counter(ids))
            cosines.append(sum(value * wanted.get(token, 0) for token, value in block.items()))
        return np.array(cosines)


def _cut(text: str, tokenizer: Tokenizer, size: int, hard: int) -> Iterator[tuple[int, int]]:
    """Yield each block's first character and number of tokens. No block crosses a `hard` break."""
    starts = np.array(tokenizer.locate(text)[1], np.int64)
    strength = np.zeros(len(starts) + 1, np.int8)  # of the break before each token
    for level, pattern in BREAKS.items():
        # Up to the white space, if there is any, since a token may begin with it.
        offsets = [found.start() + len(found[0].rstrip()) for found in pattern.finditer(text)]
        strength[starts.searchsorted(offsets)] = level
    strength[1:-1][np.diff(starts) == 0] = -1  # between the bytes of one character
    strength[-1] = LINE
    position = 0
    while position < len(starts):
        ahead = strength[position + 1 : position + size + 1]
        if ahead.max() >= hard:
            count = int((ahead >= hard).argmax()) + 1  # to the first hard break
        else:
            count = len(ahead) - int(ahead[::-1].argmax())  # to the last of the strongest breaks
        start = int(starts[position])
        if text[start - 1 : start] == " " and not text[start].isspace():
            start -= 1  # the space before a block belongs to it
        yield start, count
        position += count
