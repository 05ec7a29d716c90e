"""Find texts that are the same or overlap, so that nothing that is held out is trained on.

Two texts are the same if they have the same words, whatever their case, accents and punctuation.
They overlap if they share enough shingles, which are runs of five words (Broder 1997): as many as ten words
in a row give, or most of the shorter text's, or those where one text ends and the other begins.
A shingle that stands in very many texts is boilerplate, such as a footer, and is not counted.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tinyct.text.tokenizer.rewrite import Table

SHINGLE = 5  # words
ENOUGH_SHARED = 6  # shingles
BOILERPLATE = 50  # texts; or a quarter of them, if they are few
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"  # in these scripts each character counts as a word
WORD = re.compile(f"[{UNSPACED}]|[^\\W_{UNSPACED}]+")
Words = tuple[str, ...]


def _plain_letters(char: str) -> str:
    if char.isspace():
        return " "
    letters = unicodedata.normalize("NFKD", char).casefold()
    return "".join(x for x in letters if unicodedata.category(x) not in ("Mn", "Mc", "Me", "Cf", "Cc"))


PLAIN_LETTERS = Table(_plain_letters)


def words_of(text: str) -> Words:
    """Return the words with every difference removed that a tokenizer might not see."""
    return tuple(WORD.findall(text.translate(PLAIN_LETTERS)))


class Shingled(NamedTuple):
    """The summary of a text that `_overlap` needs."""

    number: int
    shingle_count: int
    first: Words  # its first shingle
    last: Words

    @classmethod
    def of(cls, number: int, words: Words) -> "Shingled":
        return cls(number, len(words) - SHINGLE + 1, words[:SHINGLE], words[-SHINGLE:])


def _shingles(words: Words) -> set[Words]:
    return set(zip(*(words[start:] for start in range(SHINGLE))))


def _overlap(a: Shingled, b: Shingled, shared: list[Words]) -> bool:
    if len(shared) >= ENOUGH_SHARED or 2 * len(shared) > min(a.shingle_count, b.shingle_count):
        return True
    return (a.last in shared and b.first in shared) or (b.last in shared and a.first in shared)


def overlapping_pairs(held_out: Sequence[str], texts: Iterable[str]) -> set[tuple[int, int]]:
    """Return each (i, j) for which held_out[i] and texts[j] are the same or overlap. `texts` is read once."""
    same: dict[Words, list[int]] = defaultdict(list)
    held_with: dict[Words, list[Shingled]] = defaultdict(list)  # by shingle
    for i, words in enumerate(map(words_of, held_out)):
        same[words].append(i)
        text = Shingled.of(i, words)
        for shingle in _shingles(words):
            held_with[shingle].append(text)

    pairs: set[tuple[int, int]] = set()
    texts_with: dict[Words, list[Shingled]] = defaultdict(list)
    j = 0
    for j, words in enumerate(map(words_of, texts)):
        pairs.update((i, j) for i in same.get(words, ()))
        text = Shingled.of(j, words)
        for shingle in held_with.keys() & _shingles(words):
            if len(texts_with[shingle]) <= BOILERPLATE:
                texts_with[shingle].append(text)

    max_texts = min(BOILERPLATE, max(j // 4, 4))
    shared = defaultdict(list)
    for shingle, holders in texts_with.items():
        if len(holders) <= max_texts:
            for pair in itertools.product(held_with[shingle], holders):
                shared[pair].append(shingle)
    return pairs | {(a.number, b.number) for (a, b), shingles in shared.items() if _overlap(a, b, shingles)}


def leaking(held_out: Iterable[str], texts: Iterable[str]) -> set[str]:
    """Return those of the texts that are the same as a held-out text, or overlap one."""
    distinct = list(dict.fromkeys(texts))
    return {distinct[j] for _, j in overlapping_pairs(list(dict.fromkeys(held_out)), distinct)}


def linked_groups(rows: Sequence[Iterable[Hashable]]) -> tuple[np.ndarray, dict[Hashable, int]]:
    """Return each row's group and each item's. Rows that a chain of shared items links are one group."""
    parent = list(range(len(rows)))  # union-find

    def find(n: int) -> int:
        while parent[n] != n:
            parent[n] = parent[parent[n]]
            n = parent[n]
        return n

    first_with: dict[Hashable, int] = {}  # for each item, the first row that has it
    for n, items in enumerate(rows):
        for item in items:
            parent[find(n)] = find(first_with.setdefault(item, n))
    return np.array([find(n) for n in range(len(rows))]), {item: find(n) for item, n in first_with.items()}


def independent_groups(rows: Sequence[Sequence[str]]) -> np.ndarray:
    """Return each row's group. Rows whose texts are the same or overlap are one group."""
    texts = list(dict.fromkeys(text for row in rows for text in row))
    linked = defaultdict(list)
    for i, j in overlapping_pairs(texts, texts):
        linked[texts[i]].append(j)
    groups, _ = linked_groups([[j for text in row for j in linked[text]] for row in rows])
    return groups
