"""Find discourse relations for free: a sentence that starts with "however" contrasts with the one before."""

import numpy as np

from tinyct.text.pretraining.annotations import PUNCTUATION, SENTENCE, WORD
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.tokenizer import Tokenizer

RELATIONS = {
    "contrast": "But However Nevertheless Nonetheless Yet Instead 但是 然而 不过 可是",
    "result": "Therefore Thus Hence Consequently So Accordingly 因此 所以 于是",
    "addition": "Also Moreover Furthermore Additionally And Similarly 此外 另外 而且",
    "time": "Then Later Afterwards Subsequently Meanwhile Finally Eventually 然后 随后 后来 之后",
}
MAX_FOUND = 1 << 20


class Connectives:
    """The sentences of a corpus that start with a connective, and are not the first of a document."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        spellings = {
            (tuple(tokenizer.locate(" " + form)[0]), relation)
            for relation, words in enumerate(RELATIONS.values())
            for word in words.split()
            for form in (word, word.lower())
        }
        self.tokens = corpus.tokens
        self.found = np.empty((0, 3), np.int64)  # start, length, relation
        for offset, part in corpus.parts():
            if len(self.found) >= MAX_FOUND:
                break
            for ids, relation in sorted(spellings):
                starts = np.flatnonzero(part["opens"][: -len(ids) - 1] == SENTENCE)
                for n, token in enumerate(ids):
                    starts = starts[(part["id"][starts + n] == token) & (token != tokenizer.unk_id)]
                starts = starts[(part["opens"][starts + len(ids)] == WORD) & (starts + offset > 0)]
                rows = np.stack(np.broadcast_arrays(offset + starts, len(ids), relation), axis=1)
                self.found = np.concatenate([self.found, rows])

    def __len__(self) -> int:
        return len(self.found)

    def pair(self, n: int, room: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the sentence before, the sentence without its tell-tale connective, and the relation."""
        start, length, relation = self.found[n].tolist()
        rest = start + length
        if self.tokens["kind"][rest] == PUNCTUATION:  # the comma of "However,"
            rest += 1
        before = self.tokens[max(start - room, 0) : start]
        after = self.tokens[rest : rest + room]
        first = np.flatnonzero(before["opens"] >= SENTENCE).max(initial=0)
        stop = np.flatnonzero(after["opens"] >= SENTENCE).min(initial=room)
        return before[first:], after[:stop], relation
