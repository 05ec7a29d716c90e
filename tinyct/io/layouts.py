"""The kinds of row that a task can ask for, and which of them a table holds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from tinyct.errors import TinyctError
from tinyct.io.columns import GRADES, TRUTH, Column, flagged, number, unclear
from tinyct.io.labels import as_label
from tinyct.io.roles import FIRST, LABEL, NEGATIVE, PROSE, SCORE, SECOND, TEXT, Role, fill, in_order
from tinyct.io.source import excerpt
from tinyct.io.table import Table


class LabelledRow(tuple):
    """A row whose last cell is a label or a score, and not one more text."""

    __slots__ = ()


class Layout(NamedTuple):
    roles: tuple[Role, ...]  # its texts, then perhaps a score or a label
    need: str

    @property
    def texts(self) -> int:
        return sum(role not in (SCORE, LABEL) for role in self.roles)

    def parse(self, cells: Sequence[str]) -> tuple[str | float, ...]:
        """Raises ValueError, which the caller completes with the row's place."""
        *texts, last = cells
        if self.roles[-1] is SCORE:
            return LabelledRow((*texts, _score(last)))
        if self.roles[-1] is LABEL:
            if not last:
                raise ValueError("the label is missing")
            return LabelledRow((*texts, as_label(last)))
        return tuple(cells)


PAIR = Layout((FIRST, SECOND), "two texts")
TRIPLET = Layout((FIRST, SECOND, NEGATIVE), "an anchor, a positive and a negative")
LAYOUTS = {
    "text": Layout((TEXT,), "one column of text"),
    "pair": PAIR,
    "triplet": TRIPLET,
    "candidates": TRIPLET,  # with any number of positives and of negatives: see candidates.py
    "scored pair": Layout((FIRST, SECOND, SCORE), "two texts and a score"),
    "labelled text": Layout((TEXT, LABEL), "a text and a label"),
    "labelled pair": Layout((FIRST, SECOND, LABEL), "two texts and a label"),
}


def narrowest_first(names: Sequence[str]) -> list[Layout]:
    if isinstance(names, str) or not names or not set(names) <= set(LAYOUTS):
        known = ", ".join(repr(name) for name in LAYOUTS if name != "candidates")
        raise TinyctError(f"layouts should be a tuple of some of {known}, not {names!r}")
    layouts = [LAYOUTS[name] for name in names]
    if "candidates" in names:
        layouts.append(PAIR)  # a row may have no negative
    return sorted(dict.fromkeys(layouts), key=lambda layout: len(layout.roles))


def find_layout(table: Table, layouts: Sequence[Layout]) -> tuple[Layout, list[Column]]:
    """Which layout the table has, and in which columns. What is guessed goes into the table's notes."""
    need = ", or ".join(layout.need for layout in layouts)
    if table.source.column:
        layout, chosen = _flagged_layout(table, layouts, need)
    else:
        layout, chosen = _widest_layout(table, layouts, need)
    _note_guesses(table, layout, chosen)
    if layout.roles[0] is TEXT and not table.source.column and chosen[0].name == "text" and table.title:
        chosen[0] = replace(chosen[0], title=table.title)
    return layout, chosen


def _widest_layout(table: Table, layouts: Sequence[Layout], need: str) -> tuple[Layout, list[Column]]:
    """A wider layout needs names for its further columns: a text's author is not its positive."""
    columns = table.columns
    narrowest, *wider = layouts
    for layout in reversed(wider):
        chosen = fill(columns, layout.roles)
        further = [role for role in layout.roles if role is LABEL or role not in narrowest.roles]
        if chosen and all(_plainly_fills(chosen[layout.roles.index(role)], role) for role in further):
            return layout, chosen
    if narrowest.roles[0] is TEXT:
        columns = [column for column in columns if not column.holds_lists] or columns
    used = _used(columns)
    if len(used) == len(narrowest.roles) == 1 and used[0].meaning not in ("id", *GRADES):
        return narrowest, used  # whatever it holds
    chosen = fill(columns, narrowest.roles) or in_order(used, narrowest.roles)
    if chosen and narrowest is TRIPLET and not _plainly_fills(chosen[2], NEGATIVE):
        chosen = chosen if chosen[2].is_sentences() else None
    if chosen is None:
        raise unclear(table.source, table.columns, f"cannot tell where to find {need}")
    return narrowest, chosen


def _flagged_layout(table: Table, layouts: Sequence[Layout], need: str) -> tuple[Layout, list[Column]]:
    """The narrowest with room for the flags. They may leave a score or a label to be found."""
    source = table.source
    roomy = [layout for layout in layouts if len(layout.roles) >= len(source.column)]
    if not roomy:
        raise source.error(f"--column is given {len(source.column)} times, but this needs {need}")
    layout, *wider = roomy
    given = [flagged(source, table.columns, flag) for flag in source.column]
    chosen = fill(table.columns, layout.roles, given)
    if chosen is None:
        raise unclear(source, table.columns, f"cannot tell where to find {need}")
    if wider and layout.roles[-1] is LABEL and chosen[-1].is_second_text():
        return _flagged_layout(table, wider, need)
    if wider and wider[0].texts == layout.texts:
        found = fill(table.columns, wider[0].roles, chosen)
        if found and _plainly_fills(found[-1], wider[0].roles[-1]):
            return wider[0], found
    return layout, chosen


def _note_guesses(table: Table, layout: Layout, chosen: Sequence[Column]) -> None:
    """The rule of notes.py, for columns."""
    used = _used(table.columns)
    has_other_text = any(column.is_words() for column in used if column not in chosen)
    stand_in_order = all(a.index < b.index for a, b in pairwise(chosen))
    guessed = []
    for column, role in list(zip(chosen, layout.roles))[len(table.source.column) :]:
        if column.name is None:
            is_sure = stand_in_order and not has_other_text
        elif role is TEXT and column.meaning != "text":  # a lone "question" may well be half of a pair
            is_sure = len(used) == 1 or (role.is_named(column) and not has_other_text)
        else:
            is_sure = role.is_named(column)
        if not is_sure:
            guessed.append(str(column))
        elif role.tests == PROSE and column.name is not None and column.is_numbers():
            guessed.append(f"{column}, which holds numbers,")
        elif role is TEXT and has_other_text and not column.values and not table.title:
            guessed.append(f"{column}, which starts empty,")
    if guessed:
        table.notes.guess(f"reading column {' and '.join(guessed).rstrip(',')}", "--column")


def _used(columns: list[Column]) -> list[Column]:
    """Without those that a stray delimiter makes."""
    return [column for column in columns if column.name or column.values] or columns


def _plainly_fills(column: Column, role: Role) -> bool:
    return column.name is None or role.is_named(column)


def _score(cell: str) -> float:
    if not cell:
        raise ValueError("the score is missing")
    score = TRUTH.get(cell.lower(), number(cell))
    if score is None or not math.isfinite(score):
        raise ValueError(f"the score {excerpt(cell)} is not a finite number")
    return score
