"""A corpus cut into examples: runs of whole sentences that fit the model. No token is left out."""

import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.text.pretraining.annotations import DIALOGUE, DOCUMENT, SENTENCE, WORD
from tinyct.text.pretraining.tokenized_corpus import Corpus


class Windows(Sequence["Window"]):
    """Windows of at most `room` tokens. With `across`, one may cross documents, at a token for each."""

    def __init__(self, corpus: Corpus, room: int, across: bool = False) -> None:
        self.corpus = corpus
        opens = corpus.tokens["opens"]
        cuts = array.array("q", [0])
        while cuts[-1] < len(opens):
            start = cuts[-1]
            ahead = opens[start + 1 : start + room + 1]
            ends = np.flatnonzero(ahead >= DOCUMENT) + 1  # of the documents in reach
            if across:
                size = max(room - len(ends), 1)
            elif len(ends):
                size = ends[0]
            else:
                size = room
            if start + size < len(opens):  # end at the best break in reach: a sentence, or else a word
                size -= np.minimum(ahead[:size], SENTENCE)[::-1].argmax()
            cuts.append(min(start + size, len(opens)))
        self.cuts = np.array(cuts)
        first = opens[self.cuts[:-1]]
        self.documents = np.union1d([0, len(first)], np.flatnonzero(first >= DOCUMENT))  # their first windows
        self.dialogues = np.flatnonzero(first == DIALOGUE)

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def __getitem__(self, n: Any) -> Any:
        return Window(self, range(len(self))[n])


class Window(NamedTuple):
    of: Windows
    n: int

    @property
    def tokens(self) -> np.ndarray:
        return self.around(0, 0)

    @property
    def document(self) -> range:
        """Return the indices of the windows of its document."""
        after = self.of.documents.searchsorted(self.n, "right")
        return range(*self.of.documents[after - 1 : after + 1])

    def around(self, before: int, after: int) -> np.ndarray:
        """Return its tokens, with up to `before` and `after` more tokens of its document."""
        cuts = self.of.cuts
        document = self.document if before or after else range(self.n, self.n + 1)
        start = max(cuts[self.n] - before, cuts[document.start])
        stop = min(cuts[self.n + 1] + after, cuts[document.stop])
        return self.of.corpus.tokens[start:stop]

    def pair(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return two consecutive segments. A document of one window is cut in two."""
        document = self.document
        if len(document) == 1:
            return split(self.tokens, 2, rng)
        first = min(self.n, document[-2])
        return [self.of[first].tokens, self.of[first + 1].tokens]

    def elsewhere(self, rng: np.random.Generator) -> "Window":
        """Return a window of another document; or, if there is only one, any that is no neighbour."""
        excluded = self.document
        if len(excluded) == len(self.of):
            excluded = range(max(self.n - 1, 0), min(self.n + 2, len(excluded)))
        n = rng.integers(max(len(self.of) - len(excluded), 1))
        return self.of[(excluded.stop + n) % len(self.of)]


def split(tokens: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return `count` parts, cut between sentences if there are enough, or else between words or tokens."""
    for level in SENTENCE, WORD, 0:
        positions = np.flatnonzero(tokens["opens"][1:] >= level) + 1
        if len(positions) >= count - 1:
            return np.split(tokens, np.sort(rng.choice(positions, count - 1, replace=False)))
    return np.array_split(tokens, count)
