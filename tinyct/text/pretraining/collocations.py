"""Find collocations: Chinese characters that make a word, and words that make a phrase.

Two units are joined when they meet far more often than chance would have it, by normalised pointwise
mutual information (Bouma 2009): log(p(a, b) / p(a) p(b)) / -log p(a, b), which runs from -1 to 1.
"""

import numpy as np

from tinyct.text.pretraining.annotations import BEGINS, HAN, INSIDE, LETTER, WORD

PART = 1 << 21  # tokens that are counted and joined at a time
MIN_COUNT = 5  # times that two must have met
WORD_THRESHOLD = 0.35  # how strong a link must be to join characters
PHRASE_THRESHOLD = 0.5  # and to join words


def join_characters(tokens: np.ndarray) -> None:
    """Join Chinese characters that came without spaces into words, in place."""
    units, joined = _links(tokens, (HAN, HAN), WORD_THRESHOLD)
    tokens["opens"][units[1:][joined]] = 0


def join_words(tokens: np.ndarray) -> None:
    """Mark the words that make phrases, in place."""
    units, joined = _links(tokens, (LETTER, 255), PHRASE_THRESHOLD)
    if not len(units):
        return
    joins_next = np.append(joined, False)
    joins_previous = np.append(False, joined)
    sizes = np.diff(units, append=len(tokens))
    in_phrase = np.repeat(joins_next | joins_previous, sizes)  # for each token
    tokens["phrase"][units[0] :] = np.where(in_phrase, INSIDE, 0)
    tokens["phrase"][units[joins_next & ~joins_previous]] = BEGINS


def _links(tokens: np.ndarray, kinds: tuple[int, int], threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Return where the units start, and whether each joins the next. Both are empty if none may join."""
    units = np.flatnonzero(tokens["opens"])
    fits = (kinds[0] <= tokens["kind"][units]) & (tokens["kind"][units] <= kinds[1])
    may_join = fits[:-1] & fits[1:] & (tokens["opens"][units[1:]] == WORD)
    if not may_join.any():
        return np.empty(0, int), np.empty(0, bool)
    hashes = np.add.reduceat(_scramble(tokens["id"]), units)
    alone = _counts(hashes)
    together = _counts(_scramble(hashes[:-1]) + hashes[1:])
    pmi = np.log(together * len(units) / (alone[:-1] * alone[1:]))
    strength = np.where(may_join & (together >= MIN_COUNT), pmi / np.log(len(units) / together), -1)
    # Between two stronger links a unit ends, however strong this one: or all would run together.
    padded = np.pad(strength, 1, constant_values=-1)
    weakest = strength <= np.minimum(padded[:-2], padded[2:])
    return units, (strength >= threshold) & ~weakest


def _scramble(x: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each value, so that a sum of them identifies a word."""
    x = (x.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (x ^ x >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _counts(hashes: np.ndarray) -> np.ndarray:
    """Return, for each hash, how often it occurs."""
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[which].astype(float)
