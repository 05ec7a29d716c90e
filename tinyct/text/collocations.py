"""Neighbours that belong together: Chinese characters that make a word, and words that make a phrase.

Two units are joined when they meet far more often than chance would have it, by normalised pointwise
mutual information (Bouma 2009): log(p(a, b) / p(a) p(b)) / -log p(a, b), which runs from -1 to 1.
"""

from collections.abc import Iterator

import numpy as np

from tinyct.text.marks import BEGINS, GOES_ON, HAN, LETTER, WORD

PART = 1 << 21  # tokens that are counted and joined at a time
LEAST = 5  # times that two must have met
WORDS, PHRASES = 0.35, 0.5  # how strong a link must be


def join_characters(tokens: np.ndarray) -> None:
    """In place: Chinese that came without spaces gets words."""
    for part, units, joined in _links(tokens, (HAN, HAN), WORDS):
        part["opens"][units[1:][joined]] = 0


def join_words(tokens: np.ndarray) -> None:
    """In place: mark phrases."""
    for part, units, joined in _links(tokens, (LETTER, 255), PHRASES):
        after, before = np.append(joined, False), np.append(False, joined)
        sizes = np.diff(units, append=len(part))
        part["phrase"][units[0] :] = np.repeat(after | before, sizes) * GOES_ON
        part["phrase"][units[after & ~before]] = BEGINS


def _links(tokens: np.ndarray, kinds: tuple[int, int], threshold: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Each part of the tokens, where its units start, and whether each unit joins the next."""
    for start in range(0, len(tokens), PART):
        part = tokens[start : start + PART]
        units = np.flatnonzero(part["opens"])
        fits = (kinds[0] <= part["kind"][units]) & (part["kind"][units] <= kinds[1])
        open_link = fits[:-1] & fits[1:] & (part["opens"][units[1:]] == WORD)
        if not open_link.any():
            continue
        names = np.add.reduceat(_scramble(part["id"]), units)
        alone, together = _counts(names), _counts(_scramble(names[:-1]) + names[1:])
        strength = np.log(together * len(units) / (alone[:-1] * alone[1:])) / np.log(len(units) / together)
        strength = np.pad(np.where(open_link & (together >= LEAST), strength, -1), 1, constant_values=-1)
        # Between two stronger links a unit ends, however strong this one: or all would run together.
        weakest = strength[1:-1] <= np.minimum(strength[:-2], strength[2:])
        yield part, units, (strength[1:-1] >= threshold) & ~weakest


def _scramble(x: np.ndarray) -> np.ndarray:
    """A 64-bit hash, so that a sum of them names a word."""
    x = (x.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (x ^ x >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _counts(names: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(names, return_inverse=True, return_counts=True)
    return counts[which].astype(float)
