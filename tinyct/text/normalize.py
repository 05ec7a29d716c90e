"""From raw text to words, as BERT does it: clean, strip accents, lower the case, and split.

Each step maps one character at a time, so a whole text takes one `str.translate`.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from tinyct.text import characters

MARK_RUN = re.compile(characters.KEPT_MARK.pattern + "{2,}")


class Table(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self.convert = convert

    def __missing__(self, code: int) -> str:
        if len(self) >= 1 << 16:
            self.clear()
        self[code] = converted = self.convert(chr(code))
        return converted


@dataclass(frozen=True)
class Normalizer:
    lowercase: bool = True
    strip_accents: bool = True
    handle_chinese_chars: bool = True  # each Chinese character becomes a word
    clean_text: bool = True

    def __call__(self, text: str) -> str:
        table = table_of(self)
        result = text.translate(table)
        if not self.strip_accents or result.isascii() or not MARK_RUN.search(result):
            return result
        # The one rule that looks at neighbours: marks are sorted, but never across an accent of class 0.
        parts = (part.translate(table) for part in fences().split(text))
        return "".join(MARK_RUN.sub(sort_marks, part) for part in parts)

    def convert(self, char: str) -> str:
        if self.clean_text and characters.INVISIBLE.match(char):
            return ""
        if self.clean_text and char in characters.WHITESPACE:
            return " "
        text = char
        if self.strip_accents:
            text = unicodedata.normalize("NFD", char) if characters.DECOMPOSABLE.match(char) else char
            text = characters.ACCENT.sub("", text)
        if self.lowercase:  # a letter at a time, so a closing Σ gives σ, not ς
            text = text.translate(characters.NEW_CAPITALS).lower()
        return f" {text} " if self.handle_chinese_chars and characters.CHINESE.match(char) else text

    def lowercased(self) -> "Normalizer":
        """Lower-casing first or last comes to the same, as long as the accents are treated as before."""
        return replace(self, lowercase=True)


@cache
def table_of(normalizer: Normalizer) -> Table:
    return Table(normalizer.convert)


@cache
def fences() -> re.Pattern[str]:
    """The accents of combining class 0."""
    accents = characters.ACCENT.findall("".join(map(chr, range(0xE01F0))))
    found = (char for char in accents if not unicodedata.combining(unicodedata.normalize("NFD", char)[0]))
    return re.compile(f"[{''.join(found)}]")


def sort_marks(run: re.Match[str]) -> str:
    return "".join(sorted(run[0], key=unicodedata.combining))


def space_out(char: str) -> str:
    if char in characters.WHITESPACE:
        return " "
    return f" {char} " if characters.PUNCTUATION.match(char) else char


SPACED = Table(space_out)


def split_words(text: str) -> Iterator[str]:
    """Split at whitespace; each punctuation mark is a word of its own."""
    return filter(None, text.translate(SPACED).split(" "))
