"""Neighbours that belong together: Chinese characters that make a word, and words that make a phrase.

Two units are joined when they meet far more often than chance would have it, by normalised pointwise
mutual information (Bouma 2009): log(p(a, b) / p(a) p(b)) / -log p(a, b), which runs from -1 to 1.
"""

from collections.abc import Iterator

import numpy as np

from tinyct.text.pretraining.annotations import BEGINS, GOES_ON, HAN, LETTER, WORD

PART = 1 << 21  # tokens that are counted and joined at a time
LEAST = 5  # times that two must have met
WORDS = 0.35  # how strong a link must be to join characters
PHRASES = 0.5  # and to join words


def join_characters(tokens: np.ndarray) -> None:
    """In place: Chinese that came without spaces gets words."""
    for part, units, joined in _links(tokens, (HAN, HAN), WORDS):
        part["opens"][units[1:][joined]] = 0


def join_words(tokens: np.ndarray) -> None:
    """In place: mark phrases."""
    for part, units, joined in _links(tokens, (LETTER, 255), PHRASES):
        joins_next = np.append(joined, False)
        joins_previous = np.append(False, joined)
        sizes = np.diff(units, append=len(part))
        in_phrase = np.repeat(joins_next | joins_previous, sizes)  # for each token
        part["phrase"][units[0] :] = np.where(in_phrase, GOES_ON, 0)
        part["phrase"][units[joins_next & ~joins_previous]] = BEGINS


def _links(tokens: np.ndarray, kinds: tuple[int, int], threshold: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Each part of the tokens, where its units start, and whether each unit joins the next."""
    for start in range(0, len(tokens), PART):
        part = tokens[start : start + PART]
        units = np.flatnonzero(part["opens"])
        fits = (kinds[0] <= part["kind"][units]) & (part["kind"][units] <= kinds[1])
        open_link = fits[:-1] & fits[1:] & (part["opens"][units[1:]] == WORD)
        if not open_link.any():
            continue
        hashes = np.add.reduceat(_scramble(part["id"]), units)
        alone = _counts(hashes)
        together = _counts(_scramble(hashes[:-1]) + hashes[1:])
        pmi = np.log(together * len(units) / (alone[:-1] * alone[1:]))
        strength = np.where(open_link & (together >= LEAST), pmi / np.log(len(units) / together), -1)
        # Between two stronger links a unit ends, however strong this one: or all would run together.
        padded = np.pad(strength, 1, constant_values=-1)
        weakest = strength <= np.minimum(padded[:-2], padded[2:])
        yield part, units, (strength >= threshold) & ~weakest


def _scramble(x: np.ndarray) -> np.ndarray:
    """A 64-bit hash, so that a sum of them names a word."""
    x = (x.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (x ^ x >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _counts(hashes: np.ndarray) -> np.ndarray:
    """For each, how often it occurs."""
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[which].astype(float)
