"""A table's columns: what their names say of them, and what their first cells look like."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from tinyct.errors import TinyctError
from tinyct.io.cells import LISTS, as_text, listed
from tinyct.io.names import key, meanings
from tinyct.io.source import Source, excerpt

TRUTH = {"true": 1.0, "false": 0.0}
GRADES = ("score", "label", "category", "rating", "grade")  # the meanings of columns that judge a row


def number(text: str) -> float | None:
    """The number that a cell holds, with a decimal point or a decimal comma."""
    if len(text) > 50 or "_" in text:
        return None
    try:
        return float(normalize("NFKC", text).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None


@dataclass(eq=False)
class Column:
    index: int
    name: str | None  # None when there is no header
    values: list[str]  # the starts of its first cells, without the empty ones
    meaning: str = ""  # see names.py
    holds_lists: bool = False  # of positives or negatives
    title: "Column | None" = None  # a column whose text is read before this one's

    def __str__(self) -> str:
        if self.name:
            return f"{self.index + 1} {excerpt(self.name)}"
        return f"{self.index + 1} ({excerpt(self.values[0]) if self.values else 'empty'})"

    @property
    def key(self) -> str:
        return key(self.name or "")

    def mostly(self, test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, self.values)) > len(self.values)

    def counts_rows(self, least: int) -> bool:
        """At least so many whole numbers, which only rise; with no header, by one."""
        if len(self.values) < least or not all(value.isdecimal() for value in self.values):
            return False
        steps = {int(b) - int(a) for a, b in pairwise(self.values)}
        return steps == {1} if self.name is None else min(steps) > 0

    def is_numbers(self) -> bool:
        return self.meaning != "id" and self.mostly(lambda value: number(value) is not None)

    def is_scores(self) -> bool:
        return self.is_numbers() or self.mostly(lambda value: value.lower() in TRUTH)

    def is_words(self) -> bool:
        if self.meaning in ("id", *GRADES) or self.is_numbers():
            return False
        return self.mostly(lambda value: any(map(str.isalpha, value)))

    def is_few_classes(self) -> bool:
        """A few short values, over and over."""
        repeats = len(self.values) >= 2 * len(set(self.values)) + 2
        return repeats and self.mostly(lambda value: len(value) < 25)

    def is_sentences(self) -> bool:
        return self.is_words() and self.mostly(_has_several_words) and not self.is_few_classes()

    def is_second_text(self) -> bool:
        if self.meaning in ("second", "positive", "text"):
            return True
        return self.is_sentences() and self.mostly(lambda value: len(value) >= 25)

    def is_classes(self) -> bool:
        if self.is_sentences() or not self.values:
            return False
        return not any((number(value) or 0) % 1 for value in self.values)  # 2.5 is a score


def _has_several_words(text: str) -> bool:
    # From Thai on, scripts may be written without spaces.
    return " " in text or (len(text) > 4 and max(text) >= "\u0e00")


def make_columns(names: Sequence[str | None], samples: Sequence[Sequence[Any]]) -> list[Column]:
    """`samples` holds the first cells of each column."""
    columns = []
    for index, named in enumerate(meanings([name or "" for name in names])):
        name = names[index]
        cells = samples[index]
        holds_lists = named in ("positive", "negative") and any(isinstance(cell, LISTS) for cell in cells)
        if holds_lists:
            cells = [item for cell in cells for item in listed(cell)[:1]]
        starts = [(as_text(cell) or "")[:200].strip() for cell in cells]
        column = Column(index, name, [start for start in starts if start], holds_lists=holds_lists)
        column.meaning = _meaning(column, "" if name is None else named)
        columns.append(column)
    said = {column.meaning for column in columns}
    if "positive" in said and "first" not in said:  # then the plain text is the anchor
        for column in columns:
            if column.meaning == "text":
                column.meaning = "first"
    return columns


def _meaning(column: Column, named: str) -> str:
    """What its name says, unless its numbers say more."""
    if named in ("positive", "negative") and column.is_scores():
        return "grade"  # a flag or a probability
    if not named and column.counts_rows(8):
        return "id"
    if not named and column.name is not None and column.counts_rows(3):
        return "detail"  # no score, but so few might be classes
    return named


def flagged(source: Source, columns: Sequence[Column], flag: str, option: str = "--column") -> Column:
    """The column that a --column names or numbers."""
    named = [column for column in columns if column.name == flag]
    named = named or [column for column in columns if column.key and column.key == key(flag)]
    if len(named) == 1:
        return named[0]
    if flag.isdecimal() and len(flag) < 10 and 1 <= int(flag) <= len(columns):
        return columns[int(flag) - 1]
    problem = f"there is {'more than one' if named else 'no'} column {excerpt(flag)}"
    raise unclear(source, columns, problem, option)


def unclear(source: Source, columns: Sequence[Column], problem: str, option: str = "--column") -> TinyctError:
    shown = ", ".join(map(str, columns[:20]))
    if len(columns) > 20:
        shown += ", ..."
    return source.error(f"{problem}. The columns are {shown}: choose by name or number with {option}")
