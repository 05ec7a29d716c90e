"""Choosing columns. A reader lists the roles it needs filled; flags, then names, then contents fill them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import normalize

from tinyct.errors import TinyctError, warn
from tinyct.io.source import Source, excerpt


def key(name: str) -> str:
    """Names match whatever their case, spaces and punctuation: "Sentence 1" is sentence_1."""
    return re.sub(r"[\W_]", "", name[:200].casefold())


def number(text: str) -> float | None:
    """The number that a cell holds, with a decimal point or a decimal comma."""
    try:
        return None if len(text) > 50 or "_" in text else float(normalize("NFKC", text).replace(",", "."))
    except ValueError:
        return None


@dataclass(frozen=True, eq=False)
class Column:
    index: int
    name: str | None  # None when there is no header
    values: list[str]  # the starts of its first cells, without the empty ones

    def __str__(self) -> str:
        if self.name:
            return f"{self.index + 1} {excerpt(self.name)}"
        return f"{self.index + 1} ({excerpt(self.values[0]) if self.values else 'empty'})"

    @property
    def key(self) -> str:
        return key(self.name or "")

    def mostly(self, test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, self.values)) > len(self.values)

    def is_id(self) -> bool:
        if self.name is None and len(self.values) >= 8 and self.values[0].isdecimal():  # row numbers?
            return all(value == str(n) for n, value in enumerate(self.values, int(self.values[0])))
        # pandas leaves its index without a name, or calls it "Unnamed: 0".
        return (
            self.name == ""
            or self.key in IDS
            or bool(re.search(r"[ _.-](?i:id)$|[a-z]I[dD]$", self.name or ""))
        )

    def is_numbers(self) -> bool:
        return not self.is_id() and self.mostly(lambda value: number(value) is not None)

    def is_label(self) -> bool:
        return self.key in LABELS | SCORE.names or self.key.endswith(("label", "score"))

    def is_words(self) -> bool:
        if self.is_id() or self.is_label() or self.is_numbers():
            return False
        return self.mostly(lambda value: any(map(str.isalpha, value)))

    def is_sentences(self) -> bool:
        """Several words a cell, and not a few short classes over and over."""
        if len(self.values) >= 2 * len(set(self.values)) + 2 and self.mostly(lambda value: len(value) < 25):
            return False
        # From Thai on, scripts may be written without spaces.
        several = self.mostly(lambda value: " " in value or (len(value) > 4 and max(value) >= "\u0e00"))
        return self.is_words() and several

    def is_second_text(self) -> bool:
        return self.key in SECOND.names or (
            self.is_sentences() and self.mostly(lambda value: len(value) >= 25)
        )

    def is_classes(self) -> bool:
        if self.is_id() or self.is_sentences() or self.key in SCORE.names or not self.values:
            return False
        return not any((number(value) or 0) % 1 for value in self.values)  # 2.5 is a score


class Role(NamedTuple):
    names: frozenset[str]  # a column of one of these names fills the role
    tests: tuple[Callable[[Column], bool], ...]  # failing that, the first test that any column passes


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


IDS = _names("id idx index uid uuid guid qid docid pairid row no nr unnamed0 date time timestamp url")
LABELS = _names(
    "label labels goldlabel class category topic sentiment tag isduplicate relevance relevant rating"
)
_PLAIN = _names("text texts sentence sentences content body")
_FIRST = _names(
    "sentence1 sentencea sent0 sent1 s1 text1 texta question1 word1 anchor query question premise"
)
_SECOND = _names(
    "sentence2 sentenceb sent2 s2 text2 textb question2 word2 positive document doc passage answer hypothesis"
)
_PROSE = (Column.is_sentences, Column.is_words)

TEXT = Role(_PLAIN | _FIRST | _SECOND, _PROSE)
FIRST = Role(_FIRST, _PROSE)
SECOND = Role(_SECOND | _PLAIN, _PROSE)
NEGATIVE = Role(_names("negative neg hardnegative hardneg"), _PROSE)
LABEL = Role(_names("label labels goldlabel"), (lambda column: column.key in LABELS, Column.is_classes))
SCORE = Role(
    _names("score similarity similarityscore relatedness relatednessscore gold sim"), (Column.is_numbers,)
)
# The names that mark a row as a header. Two are left out, being more often a row's class.
KNOWN = (TEXT.names | SCORE.names | LABELS | IDS | {"source", "target", "context", "choice1", "choice2"}) - {
    "no",
    "positive",
}


def choose(source: Source, columns: Sequence[Column], roles: Sequence[Role], need: str) -> list[Column]:
    """One column for each role, or an error that lists them all. `need` says what the roles are."""
    if len(source.column) > len(roles):
        raise source.error(f"--column is given {len(source.column)} times, but this needs {need}")
    chosen = guess(columns, roles, [flagged(source, columns, flag) for flag in source.column])
    if chosen is None:
        raise unclear(source, columns, f"cannot tell where to find {need}")
    guessed = list(zip(chosen, roles))[len(source.column) :]
    sure = _PLAIN if len(roles) == 1 else TEXT.names  # a lone "question" may well be half of a pair
    unsure = any(role.tests == _PROSE and column.key not in sure for column, role in guessed)
    if unsure and any(column.is_words() for column in columns if column not in chosen):
        warn(f"{source.name}: reading column {' and '.join(map(str, chosen))}; --column chooses another")
    return chosen


def guess(
    columns: Sequence[Column], roles: Sequence[Role], given: Sequence[Column] = ()
) -> list[Column] | None:
    """Fill the roles that follow the `given` ones; None unless there is just one way to."""
    chosen = dict(enumerate(given))
    for place, role in list(enumerate(roles))[len(given) :]:
        named = [column for column in columns if column.key in role.names and column not in chosen.values()]
        if len(named) > 1:
            return None
        if named:
            chosen[place] = named[0]
    for place, role in enumerate(roles):
        if place not in chosen:  # roles with the same tests take the columns that pass, left to right
            places = [i for i, other in enumerate(roles) if i not in chosen and other.tests == role.tests]
            free = [column for column in columns if column not in chosen.values()]
            passing = next(filter(None, (list(filter(test, free)) for test in role.tests)), [])
            if len(passing) != len(places):
                return None
            chosen.update(zip(places, passing))
    return [chosen[place] for place in range(len(roles))]


def unclear(source: Source, columns: Sequence[Column], problem: str) -> TinyctError:
    listed = ", ".join(map(str, columns[:20])) + ", ..." * (len(columns) > 20)
    return source.error(f"{problem}. The columns are {listed}: choose by name or number with --column")


def flagged(source: Source, columns: Sequence[Column], flag: str) -> Column:
    named = [column for column in columns if column.name == flag]
    named = named or [column for column in columns if column.key and column.key == key(flag)]
    if len(named) == 1:
        return named[0]
    if flag.isdecimal() and len(flag) < 10 and 1 <= int(flag) <= len(columns):
        return columns[int(flag) - 1]
    raise unclear(source, columns, f"there is {'more than one' if named else 'no'} column {excerpt(flag)}")
