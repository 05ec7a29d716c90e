"""Discourse relations for free: a sentence that opens with "however" says how it stands to the one before."""

import numpy as np

from tinyct.io.corpus import SENTENCE
from tinyct.text.corpus import Corpus
from tinyct.text.marks import PUNCTUATION
from tinyct.text.tokenizer import Tokenizer

RELATIONS = {
    "contrast": "But However Nevertheless Nonetheless Yet Instead 但是 然而 不过 可是",
    "result": "Therefore Thus Hence Consequently So Accordingly 因此 所以 于是",
    "addition": "Also Moreover Furthermore Additionally And Similarly 此外 另外 而且",
    "time": "Then Later Afterwards Subsequently Meanwhile Finally Eventually 然后 随后 后来 之后",
}
MOST = 1 << 20  # that are kept


class Connectives:
    """Every place in a corpus where a sentence, not the first of its document, opens with one."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        spellings = {
            (tuple(tokenizer.locate(" " + form)[0]), relation)
            for relation, words in enumerate(RELATIONS.values())
            for word in words.split()
            for form in (word, word.lower())
        }
        self.tokens, self.found = corpus.tokens, np.empty((0, 3), np.int64)  # start, length, relation
        for offset, part in corpus.parts():
            for ids, relation in sorted(spellings) if len(self.found) < MOST else ():
                starts = np.flatnonzero(part["opens"][: -len(ids) - 1] == SENTENCE)
                for n, token in enumerate(ids):
                    starts = starts[(part["id"][starts + n] == token) & (token != tokenizer.unk_id)]
                starts = starts[(part["opens"][starts + len(ids)] == 1) & (starts + offset > 0)]
                rows = np.stack(np.broadcast_arrays(offset + starts, len(ids), relation), axis=1)
                self.found = np.concatenate([self.found, rows])

    def __len__(self) -> int:
        return len(self.found)

    def pair(self, n: int, room: int) -> tuple[np.ndarray, np.ndarray, int]:
        """The sentence before, the sentence without its connective, which would tell, and the relation."""
        start, length, relation = self.found[n].tolist()
        before, rest = self.tokens[max(start - room, 0) : start], start + length
        after = self.tokens[rest + (self.tokens["kind"][rest] == PUNCTUATION) :][:room]
        first = np.flatnonzero(before["opens"] >= SENTENCE).max(initial=0)
        return before[first:], after[: np.flatnonzero(after["opens"] >= SENTENCE).min(initial=room)], relation
