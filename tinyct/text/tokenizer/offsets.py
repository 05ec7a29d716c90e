"""Find the span of each word of a text, and its first token, from the offsets at which the tokens start."""

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

from tinyct.text.tokenizer.added import is_word_character
from tinyct.text.tokenizer.categories import JOINS_PREVIOUS
from tinyct.text.tokenizer.characters import CHINESE, INVISIBLE, characters

Span = tuple[int, int]  # in characters
UNSPACED = characters("E00-EFF 1000-109F 1780-17FF 3040-30FF")  # Thai, Lao, Burmese, Khmer and kana
ATTACHED = re.compile(f"[{JOINS_PREVIOUS}]")  # an accent, or a later part of an emoji
JOINER = "\u200d"  # makes one emoji of two


class Words(NamedTuple):
    text: str
    ids: list[int]  # without special tokens
    spans: list[Span]  # of each word, in the text
    firsts: list[int]  # of each word, the index of its first token in `ids`


def found_words(text: str, ids: list[int], starts: list[int], continues: list[bool] | None) -> Words:
    """Return a text's words. Each runs from a token that starts a word to the next, less white space.

    WordPiece says of each token whether it `continues` a word. For the others, the characters must tell.
    """
    firsts: list[int] = []
    for n, start in enumerate(starts):
        if text[start].isspace() or (firsts and start == starts[firsts[-1]]):  # a character of several tokens
            continue
        starts_word = _is_boundary(text, start) if continues is None else not continues[n]
        if starts_word or not firsts:
            firsts.append(n)
    edges = [*(starts[n] for n in firsts), len(text)]
    spans = [(start, _trimmed(text, start, end)) for start, end in zip(edges, edges[1:])]
    return Words(text, ids, spans, firsts)


def _is_boundary(text: str, offset: int) -> bool:
    """Return whether a word may start here: not within a run of letters, in a script that has spaces."""
    pair = before, after = text[offset - 1], text[offset]
    if before.isspace():
        return True
    if ATTACHED.match(after) or before == JOINER:
        return False
    return not all(is_word_character(x) and not CHINESE.match(x) and not UNSPACED.match(x) for x in pair)


def _trimmed(text: str, start: int, end: int) -> int:
    """Return the word's end: before any white space, and before characters that gave no token."""
    end = start + len(text[start:end].split(maxsplit=1)[0])
    while end > start + 1 and INVISIBLE.match(text[end - 1]):
        end -= 1
    return end


def given_words(words: Sequence[str], ids: list[int], starts: list[int], unknown: int) -> Words:
    """Return given words, from the tokens of their joined text. One with no token gets the unknown one."""
    kept: list[int] = []
    spans = []
    firsts = []
    start = 0
    taken = 0  # of the ids
    for word in words:
        end = start + len(word)
        first = bisect.bisect_left(starts, start)
        after = bisect.bisect_left(starts, end)
        kept += ids[taken:first]  # the space before a word may be a token
        spans.append((start, end))
        firsts.append(len(kept))
        kept += ids[first:after] or [unknown]
        start = end + 1
        taken = after
    return Words(" ".join(words), kept, spans, firsts)
