"""Added tokens, such as "[MASK]": found in the text before it is split into words, and kept whole."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tinyct.text.tokenizer.characters import WHITESPACE, characters

OTHER_WORD_CHARACTER = characters("200C-200D 24B6-24E9 1F130-1F149 1F150-1F169 1F170-1F189")


@dataclass(frozen=True)
class AddedToken:
    id: int
    content: str
    special: bool = True
    normalized: bool = False  # looked for in the normalised text, not the raw
    single_word: bool = False  # not found inside a longer word
    lstrip: bool = False  # swallows the whitespace before it
    rstrip: bool = False  # and after it


class Finder:
    """Finds tokens by their spellings: the leftmost first, and of those the longest."""

    def __init__(self, tokens: dict[str, AddedToken]) -> None:
        self.tokens = {spelling: token for spelling, token in tokens.items() if spelling}
        longest_first = sorted(self.tokens, key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, longest_first)))
        self.longest = max(map(len, self.tokens), default=0)
        # Whether one token might start inside another, so that a search has to begin at the text's start.
        self.overlapping = bool({s[0] for s in self.tokens} & {char for s in self.tokens for char in s[1:]})

    def encode(self, text: str, encode_rest: Callable[[str, bool], list[int]], is_first: bool) -> list[int]:
        """Return the ids of the added tokens, and of the text between them from `encode_rest`.

        `encode_rest` is also told whether its part `is_first`, with nothing before it in the whole text.
        """
        if not self.tokens or not self.pattern.search(text):
            return encode_rest(text, is_first)
        ids: list[int] = []
        for start, part in self.split(text):
            ids += encode_rest(part, is_first and start == 0) if isinstance(part, str) else [part]
        return ids

    def split(self, text: str) -> Iterator[tuple[int, str | int]]:
        """Yield (offset, text) for each run of plain text, and (offset, id) for each added token."""
        matches = self.pattern.finditer(text) if self.tokens else ()  # an empty pattern matches everywhere
        start = 0
        swallowed = ""  # what the last token takes from the text after it
        for match in matches:
            token = self.tokens[match[0]]
            left, right = match.span()
            neighbours = text[max(left - 1, 0) : left] + text[right : right + 1]
            if token.single_word and any(map(is_word_character, neighbours)):
                continue
            rest = text[start:left].lstrip(swallowed)
            yield left - len(rest), rest.rstrip(WHITESPACE if token.lstrip else "")
            yield left, token.id
            start = right
            swallowed = WHITESPACE if token.rstrip else ""
        rest = text[start:].lstrip(swallowed)
        yield len(text) - len(rest), rest


def is_word_character(char: str) -> bool:
    category = unicodedata.category(char)
    return category[0] in "LM" or category in ("Nd", "Nl", "Pc") or bool(OTHER_WORD_CHARACTER.match(char))
