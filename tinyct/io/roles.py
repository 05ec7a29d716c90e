"""Choosing columns. A reader lists the roles it needs filled; flags, then names, then contents fill them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tinyct.io.columns import Column


class Role(NamedTuple):
    names: tuple[str, ...]  # the meanings that fill it, best first; those in one string are equals
    tests: tuple[Callable[[Column], bool], ...]  # for a guess: the first test that any column passes
    hints: tuple[str, ...] = ()  # meanings that fill it, unless the contents fail the last test
    open_to: tuple[str, ...] = ("",)  # the meanings of the columns that may be guessed

    def is_named(self, column: Column) -> bool:
        return column.meaning in " ".join(self.names + self.hints).split()

    def named(self, columns: Sequence[Column]) -> list[Column]:
        """The columns that have the best name for it."""
        for equals in self.names:
            found = [column for column in columns if column.meaning in equals.split()]
            if found:
                return found
        hinted = [column for column in columns if column.meaning in self.hints]
        return [column for column in hinted if self.tests[-1](column)] or [c for c in hinted if not c.values]

    def plausible(self, columns: Sequence[Column]) -> list[Column]:
        """The columns whose contents suit it best, of those whose names do not say otherwise."""
        for test in self.tests:
            found = [column for column in columns if column.meaning in self.open_to and test(column)]
            if found:
                return found
        return []


PROSE = (Column.is_sentences, Column.is_words)

TEXT = Role(("text first second positive",), PROSE, open_to=("", "negative"))
FIRST = Role(("first",), PROSE)
SECOND = Role(("positive", "second text"), PROSE)
NEGATIVE = Role(("negative",), PROSE)
SCORE = Role(("score",), (Column.is_scores,), hints=("label", "rating", "grade"))
LABEL = Role(("label", "category rating"), (Column.is_classes,), hints=("grade",), open_to=("", "detail"))


def fill(
    columns: Sequence[Column], roles: Sequence[Role], given: Sequence[Column] = ()
) -> list[Column] | None:
    """A column for each role, of which the first are `given`; None unless there is just one way."""
    chosen = dict(enumerate(given))

    def free() -> list[Column]:
        return [column for column in columns if column not in chosen.values()]

    for place in range(len(given), len(roles)):
        named = roles[place].named(free())
        if len(named) > 1:
            return None
        if named:
            chosen[place] = named[0]
    for place, role in enumerate(roles):
        if place in chosen:
            continue
        # Roles with the same tests take the columns that pass, left to right.
        places = [i for i, other in enumerate(roles) if i not in chosen and other.tests == role.tests]
        plausible = role.plausible(free())
        if len(plausible) != len(places):
            return None
        chosen.update(zip(places, plausible))
    return [chosen[place] for place in range(len(roles))]


def in_order(columns: Sequence[Column], roles: Sequence[Role]) -> list[Column] | None:
    """The columns as they stand, if they have no header and could be these roles."""
    if len(columns) != len(roles) or columns[0].name is not None:
        return None
    for column, role in zip(columns, roles):
        if column.meaning == "id" or not role.tests[-1](column):
            return None
        is_class = column.is_few_classes() or (columns[0].is_sentences() and not column.is_sentences())
        if role.tests == PROSE and is_class:  # a sentence and its class are no pair
            return None
    return list(columns)
