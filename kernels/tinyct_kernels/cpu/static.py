"""Encoding with a static model: look each whole word up in a cache, and add up its tokens' rows.

The cache is a hash table from a word's bytes to its ids. It knows no rule of tokenizing. Its caller says
which marks end a word, besides the space, and tokenizes each word that is new.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numba import types

from tinyct_kernels.cpu.jit import (
    F,
    Int,
    Integers,
    Matrix,
    OutMatrix,
    Vector,
    borrowing,
    inlined,
    integers,
    kernel,
    wide,
)

Bytes = Annotated[np.ndarray, types.Array(types.uint8, 1, "C", readonly=True)]
Codes = Annotated[np.ndarray, types.Array(types.int8, 2, "C", readonly=True)]
OutBytes = Annotated[np.ndarray, types.uint8[::1]]
OutIntegers = Annotated[np.ndarray, types.int64[::1]]
OutSlots = Annotated[np.ndarray, types.int32[::1]]
Packed = tuple[np.ndarray, np.ndarray]  # ids end to end, and their offsets

PIECE = 1 << 19  # the most bytes of text that are scanned at a time
WORDS = 2 * PIECE  # the most that are kept. The cache is emptied if a piece might not fit.
LETTER, MARK, SPACE, END = range(4)  # the kinds of byte; a zero byte ends each text


@borrowing
def _is_spelled(word: int, spellings: Any, spelling_starts: Any, text: Any, start: int, end: int) -> bool:
    first = spelling_starts[word]
    if spelling_starts[word + 1] - first - 1 != end - start:
        return False
    n = 0
    while start + n < end and spellings[first + n] == text[start + n]:
        n += 1
    return start + n == end


@kernel
def _scan(
    text: Bytes, kinds: Bytes, slots: OutSlots, spellings: OutBytes, spelling_starts: OutIntegers,
    count: Int, words: OutIntegers, text_ends: OutIntegers,
) -> Int:  # fmt: skip
    """Write each word's number to `words`. Add the new words, and return how many are known then."""
    found = texts = at = 0
    while at < len(text):
        kind = kinds[text[at]]
        if kind == END:
            text_ends[texts] = found
            texts += 1
        if kind >= SPACE:
            at += 1
            continue

        # A mark stands alone, unless what follows is not ASCII and so might combine with it.
        start = at
        digest = np.uint32(2166136261)  # FNV-1a
        while True:
            digest = np.uint32((digest ^ text[at]) * np.uint32(16777619))
            at += 1
            following = kinds[text[at]]
            if following >= SPACE or (kind == MARK and at == start + 1 and text[at] < 128):
                break
            if following == MARK and text[at + 1] < 128:
                break

        slot = np.int64(digest ^ (digest >> 15)) & (len(slots) - 1)
        while slots[slot] and not _is_spelled(slots[slot] - 1, spellings, spelling_starts, text, start, at):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            first = spelling_starts[count]
            for n in range(at - start):
                spellings[first + n] = text[start + n]
            spellings[first + at - start] = 32  # a space, at which Python splits the new words
            count += 1
            spelling_starts[count] = first + at - start + 1
            slots[slot] = count
        words[found] = slots[slot] - 1
        found += 1
    return count


@kernel
def _expand(
    words: Integers, text_ends: Integers, id_starts: Integers, cached_ids: Integers,
    ids: OutIntegers, offsets: OutIntegers,
) -> None:  # fmt: skip
    """Write each text's offset, and as many of the words' ids as fit."""
    at = first = offsets[0] = 0
    for text in range(len(text_ends)):
        for k in range(first, text_ends[text]):
            for n in range(id_starts[words[k]], id_starts[words[k] + 1]):
                if at < len(ids):
                    ids[at] = cached_ids[n]
                at += 1
        first = text_ends[text]
        offsets[text + 1] = at


class WordCache:
    def __init__(self, marks: str) -> None:
        self.kinds = np.full(256, LETTER, np.uint8)
        self.kinds[list(marks.encode())] = MARK
        self.kinds[[ord(" "), 0]] = SPACE, END
        self.spellings = np.empty(16 * PIECE, np.uint8)
        self.spelling_starts = np.zeros(WORDS + 1, np.int64)
        self.id_starts = np.zeros(WORDS + 1, np.int64)
        self.ids = np.empty(PIECE, np.int64)
        self.count = WORDS  # so that the first call makes the slots

    def encode(self, texts: list[str], encode_words: Callable[[list[str]], Packed]) -> Packed | None:
        """Return the texts' ids; or None, if a text holds a zero byte or is too long."""
        if len(texts) > 1 and sum(map(len, texts)) > PIECE // 2:
            return self._in_halves(texts, encode_words)
        text = np.frombuffer("\0".join([*texts, ""]).encode(errors="surrogatepass"), np.uint8)
        if len(text) > PIECE:
            return self._in_halves(texts, encode_words) if len(texts) > 1 else None
        if len(text) - np.count_nonzero(text) != len(texts):
            return None
        if self.count + len(text) > WORDS or self.spelling_starts[self.count] + 2 * PIECE > len(
            self.spellings
        ):
            self.slots = np.zeros(2 * WORDS, np.int32)  # a word's number plus one, or 0
            self.count = 0

        known, self.count = self.count, WORDS  # if this call is interrupted, the next one starts anew
        words = np.empty(len(text), np.int64)
        text_ends = np.empty(len(texts), np.int64)
        count = _scan(
            text, self.kinds, self.slots, self.spellings, self.spelling_starts, known, words, text_ends
        )
        if count > known:
            self._learn(known, count, encode_words)
        self.count = count

        offsets = np.full(len(texts) + 1, 2 * text_ends[-1], np.int64)  # two ids a word are mostly enough
        while True:
            ids = np.empty(offsets[-1], np.int64)
            _expand(words, text_ends, self.id_starts, self.ids, ids, offsets)
            if offsets[-1] <= len(ids):
                return ids[: offsets[-1]], offsets

    def _learn(self, known: int, count: int, encode_words: Callable[[list[str]], Packed]) -> None:
        spelled = self.spellings[self.spelling_starts[known] : self.spelling_starts[count] - 1]
        ids, offsets = encode_words(spelled.tobytes().decode(errors="surrogatepass").split(" "))
        start = self.id_starts[known]
        if start + len(ids) > len(self.ids):
            self.ids = np.resize(self.ids, 2 * (start + len(ids)))
        self.ids[start : start + len(ids)] = ids
        self.id_starts[known : count + 1] = start + offsets

    def _in_halves(self, texts: list[str], encode_words: Callable[[list[str]], Packed]) -> Packed | None:
        first = self.encode(texts[: len(texts) // 2], encode_words)
        second = first and self.encode(texts[len(texts) // 2 :], encode_words)
        if not first or not second:
            return None
        return np.concatenate([first[0], second[0]]), np.concatenate([first[1], first[1][-1] + second[1][1:]])


word_cache = WordCache


@inlined
def _add_rows(table: Any, scales: Any, ids: Any, starts: Any, ends: Any, means: Any) -> None:
    for text in range(len(starts)):
        mean = means[text]
        mean[:] = 0
        for token in ids[starts[text] : ends[text]]:
            row = table[token]
            scale = scales[token] if len(scales) else F(1)
            for c in range(len(mean)):
                mean[c] += scale * F(row[c])
        for c in range(len(mean)):
            mean[c] /= F(max(ends[text] - starts[text], 1))


@kernel
def _bag(
    table: Matrix, scales: Vector, ids: Integers, starts: Integers, ends: Integers, y: OutMatrix
) -> None:
    wide()
    _add_rows(table, scales, ids, starts, ends, y)


@kernel
def _bag8(
    table: Codes, scales: Vector, ids: Integers, starts: Integers, ends: Integers, y: OutMatrix
) -> None:
    wide()
    _add_rows(table, scales, ids, starts, ends, y)


def embedding_bag(table: Any, ids: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """`table` is a float32 array, or has int8 `codes` and their `scales`. The ids are all within it."""
    means = np.empty((len(starts), table.shape[1]), F)
    ranges = integers(ids), integers(starts), integers(ends)
    if isinstance(table, np.ndarray):
        _bag(np.ascontiguousarray(table, F), np.empty(0, F), *ranges, means)
    else:
        _bag8(table.codes, table.scales.ravel(), *ranges, means)
    return means
