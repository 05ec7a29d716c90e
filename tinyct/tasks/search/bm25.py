"""BM25, the usual score of keyword search (Robertson and Zaragoza 2009), in the form that Lucene has.

    score = sum over the query's terms of idf * tf / (tf + k1 * (1 - b + b * length / mean length))
    idf = log(1 + (N - df + 0.5) / (df + 0.5))

tf counts the term in the passage, and df counts the passages, out of N, that have the term. No summand
depends on the query. So all of them are computed when indexing, and a search only adds them up.
"""

import array
import hashlib
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

K1 = 1.5  # how soon more of one term stops counting
B = 0.75  # how much a long passage is held back
STEM = 5  # letters
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
LETTER = r"[\w\u0900-\u0963\u0966-\u0dff]"  # \w lacks the vowel signs of India's scripts
WORD = re.compile(rf"{LETTER}+(?:[-./:]{LETTER}+)*")
JOINER = re.compile(r"[-./:_]+")


def terms_of(text: str) -> list[str]:
    """Return a text's words in lower case. Saved indexes hold these, so this rule is part of their format.

    A longer word also gives its first five letters, a stem that needs no rules of any language.
    An identifier such as ERR-42 gives itself and its parts. Chinese, Thai and the like have no spaces
    between words, so they give each character, and each pair of neighbouring characters.
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    terms = []
    for run in UNSPACED.findall(text):
        terms += [*run, *map("".join, itertools.pairwise(run))]
    words = WORD.findall(UNSPACED.sub(" ", text))
    joined = [word for word in words if not word.isalnum()]
    words += [part for word in joined for part in JOINER.split(word) if part and part != word]
    stems = [word[:STEM] + "*" for word in words if len(word) >= STEM and word.isalpha()]
    return terms + words + stems


class BM25(NamedTuple):
    """An inverted index. Term n adds weights[k] to passages[k], for each k from starts[n] to the next."""

    hashes: np.ndarray  # (terms,), sorted
    starts: np.ndarray  # (terms + 1,)
    passages: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, passages_terms: Iterable[list[str]]) -> "BM25":
        number_of: dict[str, int] = defaultdict(itertools.count().__next__)
        numbers, counts, distinct, lengths = (array.array("i") for _ in range(4))
        for terms in passages_terms:
            counted = Counter(terms)
            numbers.extend(map(number_of.__getitem__, counted))
            counts.extend(counted.values())
            distinct.append(len(counted))
            lengths.append(len(terms))

        # There is now one entry for each distinct term of each passage. Sort the entries by term.
        hashes, rank = np.unique(_hashes(number_of), return_inverse=True)
        term = rank.astype(np.int32)[np.asarray(numbers)]
        order = np.argsort(term, kind="stable")
        passages = np.repeat(np.arange(len(lengths), dtype=np.int32), distinct)[order]
        tf = np.asarray(counts, np.float32)[order]
        df = np.bincount(term, minlength=len(hashes))

        idf = np.log1p((len(lengths) - df + 0.5) / (df + 0.5)).astype(np.float32)
        relative_length = np.asarray(lengths, np.float32) * (len(lengths) / max(sum(lengths), 1))
        weights = np.repeat(idf, df) * tf / (tf + K1 * (1 - B + B * relative_length[passages]))
        return cls(hashes, np.concatenate([[0], np.cumsum(df)]), passages, weights)

    def scores(self, terms: list[str], count: int) -> np.ndarray:
        """Return the score of each of the `count` passages."""
        scores = np.zeros(count, np.float32)
        hashes = _hashes(terms)
        for n, wanted in zip(self.hashes.searchsorted(hashes).tolist(), hashes.tolist()):
            if n < len(self.hashes) and self.hashes[n] == wanted:
                entries = slice(self.starts[n], self.starts[n + 1])
                np.add.at(scores, self.passages[entries], self.weights[entries])
        return scores


def _hashes(terms: Iterable[str]) -> np.ndarray:
    """A term is kept as 64 bits, so that all terms fit one sorted array, which a file can map."""
    digests = (hashlib.blake2b(term.encode(), digest_size=8).digest() for term in terms)
    return np.frombuffer(b"".join(digests), "<i8")
