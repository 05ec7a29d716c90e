"""Where a text's words lie in it, and which token opens each. Only the tokens' starts are needed for that."""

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
    ids: list[int]  # without the template's
    spans: list[Span]  # of each word, in the text
    firsts: list[int]  # of each word, the place of its first token among the ids


def found_words(text: str, ids: list[int], starts: list[int], continues: list[bool] | None) -> Words:
    """A word runs from a token that opens one to the next such, less the white space between them.

    WordPiece says of each token whether it `continues` a word. For the others, the characters must tell.
    """
    firsts: list[int] = []
    for n, start in enumerate(starts):
        if text[start].isspace() or (firsts and start == starts[firsts[-1]]):  # a character of several tokens
            continue
        if not firsts or (_is_boundary(text, start) if continues is None else not continues[n]):
            firsts.append(n)
    edges = [*(starts[n] for n in firsts), len(text)]
    spans = [(start, _trimmed(text, start, end)) for start, end in zip(edges, edges[1:])]
    return Words(text, ids, spans, firsts)


def _is_boundary(text: str, place: int) -> bool:
    """Anywhere but within a run of letters and digits. In a script without spaces, a token is a word."""
    pair = before, after = text[place - 1], text[place]
    if before.isspace():
        return True
    if ATTACHED.match(after) or before == JOINER:
        return False
    return not all(is_word_character(x) and not CHINESE.match(x) and not UNSPACED.match(x) for x in pair)


def _trimmed(text: str, start: int, end: int) -> int:
    """A word ends at white space, after which there may be characters that gave no token."""
    end = start + len(text[start:end].split(maxsplit=1)[0])
    while end > start + 1 and INVISIBLE.match(text[end - 1]):
        end -= 1
    return end


def given_words(words: Sequence[str], ids: list[int], starts: list[int], unknown: int) -> Words:
    """From the tokens of the words joined by spaces. A word that gave no token is given the unknown one."""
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
