"""The steps of normalisation. Most map one character at a time, so a text takes one `str.translate`."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby

from tinyct.text.tokenizer import characters
from tinyct.text.tokenizer.categories import MARK, TOO_NEW

KEPT_MARK_RUN = re.compile(characters.KEPT_MARK.pattern + "{2,}")
NOT_LATIN = "(?=[^\0-\u02ff])"  # lets most characters skip the slow search of a large class


class Table(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self.convert = convert

    def __missing__(self, code: int) -> str:
        if len(self) >= 1 << 16:
            self.clear()
        converted = self.convert(chr(code))
        self[code] = converted
        return converted


class Step:
    """`convert` each character, but `rewrite` as a whole each stretch that `pattern` finds."""

    pattern = ""

    def __init__(self) -> None:
        self.table = Table(self.convert)
        self.stretches = re.compile(f"({self.pattern})")

    def convert(self, char: str) -> str:
        return char

    def rewrite(self, stretch: str) -> str:
        return stretch.translate(self.table)

    def may_match(self, text: str) -> bool:
        return bool(self.pattern) and not text.isascii()

    def __call__(self, text: str) -> str:
        if not self.may_match(text):
            return text.translate(self.table)
        parts = enumerate(self.stretches.split(text))
        return "".join([self.rewrite(part) if n % 2 else part.translate(self.table) for n, part in parts])

    def trace(self, text: str, origins: list[int]) -> list[int]:
        """Return the origin of each output character, given the `origins` of the text's characters."""
        traced: list[int] = []
        table = self.table
        parts = self.stretches.split(text) if self.may_match(text) else [text]  # the odd ones are stretches
        start = 0
        for n, part in enumerate(parts):
            part_origins = origins[start : start + len(part)]
            if n % 2:
                traced += part_origins[:1] * len(self.rewrite(part))
            elif all(len(table[ord(char)]) == 1 for char in set(part)):
                traced += part_origins
            else:
                traced += [origin for origin, char in zip(part_origins, part) for _ in table[ord(char)]]
            start += len(part)
        return traced


class Lowercase(Step):
    def convert(self, char: str) -> str:
        return lower(char)


class StripAccents(Step):
    def convert(self, char: str) -> str:
        return re.sub(f"[{MARK}]", "", char)


class Replace(Step):
    def __init__(self, pattern: str, content: str) -> None:
        self.pattern = pattern
        self.content = content
        super().__init__()

    def rewrite(self, stretch: str) -> str:
        return self.content

    def may_match(self, text: str) -> bool:
        return True

    def __call__(self, text: str) -> str:
        return self.stretches.sub(self.content.replace("\\", r"\\"), text)


class Prepend(Step):
    def __init__(self, content: str) -> None:
        self.content = content
        super().__init__()

    def __call__(self, text: str) -> str:
        return text and self.content + text

    def trace(self, text: str, origins: list[int]) -> list[int]:
        return origins[:1] * len(self.content) + origins


class Decompose(Step):
    """With `SortMarks` after it, NFD or NFKD; with `Compose` after that, NFC or NFKC."""

    def __init__(self, form: str) -> None:
        self.compatible = "K" in form
        super().__init__()

    def convert(self, char: str) -> str:
        if re.match(f"[{TOO_NEW}]", char):
            return char
        return unicodedata.normalize("NFKD" if self.compatible else "NFD", char)


class SortMarks(Step):
    pattern = f"{NOT_LATIN}[{MARK}]{{2,}}"

    def rewrite(self, stretch: str) -> str:
        runs = groupby(stretch, lambda mark: unicodedata.combining(mark) > 0)  # class 0 stays where it is
        return "".join(sort_marks(run) for _, run in runs)


class Compose(Step):
    pattern = f"[^{TOO_NEW}]?{NOT_LATIN}[{MARK}\u1161-\u1175\u11a8-\u11c2]+"  # marks, or the rest of a Hangul

    def rewrite(self, stretch: str) -> str:
        return unicodedata.normalize("NFC", stretch)


class BertNormalizer(Step):
    """Clean, set each Chinese character apart, strip accents and lower the case, all in one pass."""

    def __init__(
        self,
        lowercase: bool = True,
        strip_accents: bool = True,
        handle_chinese_chars: bool = True,
        clean_text: bool = True,
    ) -> None:
        self.lowercase = lowercase
        self.strip_accents = strip_accents
        self.handle_chinese_chars = handle_chinese_chars
        self.clean_text = clean_text
        super().__init__()

    def __call__(self, text: str) -> str:
        result = text.translate(self.table)
        if not self.strip_accents or result.isascii() or not KEPT_MARK_RUN.search(result):
            return result
        # The one rule that looks at neighbours: marks are sorted, but never across an accent of class 0.
        parts = (part.translate(self.table) for part in fences().split(text))
        return "".join(KEPT_MARK_RUN.sub(lambda run: sort_marks(run[0]), part) for part in parts)

    def convert(self, char: str) -> str:
        if self.clean_text and characters.INVISIBLE.match(char):
            return ""
        if self.clean_text and char in characters.WHITESPACE:
            return " "
        text = char
        if self.strip_accents:
            text = unicodedata.normalize("NFD", char) if characters.DECOMPOSABLE.match(char) else char
            text = characters.ACCENT.sub("", text)
        if self.lowercase:
            text = lower(text)
        return f" {text} " if self.handle_chinese_chars and characters.CHINESE.match(char) else text


def lower(letter: str) -> str:
    """Lower-case one letter without its context, so a final Σ gives σ, not ς."""
    return letter.translate(characters.NEW_CAPITALS).lower()


@cache
def fences() -> re.Pattern[str]:
    """Return a pattern for the accents of combining class 0."""
    accents = characters.ACCENT.findall("".join(map(chr, range(0xE01F0))))
    found = (char for char in accents if not unicodedata.combining(unicodedata.normalize("NFD", char)[0]))
    return re.compile(f"[{''.join(found)}]")


def sort_marks(marks: Iterable[str]) -> str:
    return "".join(sorted(marks, key=unicodedata.combining))
