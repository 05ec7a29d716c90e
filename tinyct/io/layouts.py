"""The kinds of row that a task can ask for, and which of them a table holds."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tinyct.errors import warn
from tinyct.io.columns import (
    FIRST,
    LABEL,
    NEGATIVE,
    SCORE,
    SECOND,
    TEXT,
    Column,
    Role,
    choose,
    guess,
    number,
    unclear,
)
from tinyct.io.source import excerpt
from tinyct.io.table import Table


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
            return *texts, _score(last)
        if self.roles[-1] is LABEL and not last:
            raise ValueError("the label is missing")
        return *texts, as_label(last) if self.roles[-1] is LABEL else last


LAYOUTS = {
    "text": Layout((TEXT,), "one column of text"),
    "pair": Layout((FIRST, SECOND), "two texts"),
    "triplet": Layout((FIRST, SECOND, NEGATIVE), "an anchor, a positive and a negative"),
    "scored pair": Layout((FIRST, SECOND, SCORE), "two texts and a score"),
    "labelled text": Layout((TEXT, LABEL), "a text and a label"),
    "labelled pair": Layout((FIRST, SECOND, LABEL), "two texts and a label"),
}


def narrowest_first(names: Sequence[str]) -> list[Layout]:
    return sorted((LAYOUTS[name] for name in names), key=lambda layout: len(layout.roles))


def find_layout(table: Table, layouts: Sequence[Layout]) -> tuple[Layout, list[Column]]:
    """The widest layout that the table plainly has; failing that the narrowest, in whatever columns fit."""
    source, columns = table.source, table.columns
    need = ", or ".join(layout.need for layout in layouts)
    if source.column:
        return _flagged_layout(table, layouts, need)
    for layout in reversed(layouts if layouts[0].roles == (FIRST, SECOND) else layouts[1:]):
        if (found := guess(columns, layout.roles)) and all(map(_plainly_fills, found, layout.roles)):
            return layout, found
    layout = layouts[0]
    used = [column for column in columns if column.name or column.values] or columns
    if len(used) == len(layout.roles) == 1 and not (used[0].is_id() or used[0].is_label()):
        return layout, used  # whatever it holds
    chosen = choose(source, columns, layout.roles, need)
    if layout.roles[-1] is NEGATIVE and not (_plainly_fills(chosen[2], NEGATIVE) or chosen[2].is_sentences()):
        raise unclear(source, columns, f"cannot tell where to find {need}")
    return layout, chosen


def check_positives(table: Table, chosen: Sequence[Column]) -> None:
    """Pairs beside a score or a label are not all positives."""
    others = [
        column for column in table.columns if column not in chosen and column.values and not column.is_id()
    ]
    for column in others:
        if column.is_label() or column.name is None:
            advice = "to take them all as positives, give their columns of text"
            raise unclear(table.source, table.columns, f"column {column} may grade these pairs; {advice}")
    if others:
        warn(f"{table.source.name}: every pair is taken as a positive; column {others[0]} is not used")


def _flagged_layout(table: Table, layouts: Sequence[Layout], need: str) -> tuple[Layout, list[Column]]:
    """The narrowest with room for the flags. They may leave a score or a label to be found."""
    roomy = [layout for layout in layouts if len(layout.roles) >= len(table.source.column)] or layouts[-1:]
    layout, *wider = roomy
    chosen = choose(table.source, table.columns, layout.roles, need)
    if wider and layout.roles[-1] is LABEL and chosen[-1].is_second_text():
        return _flagged_layout(table, wider, need)
    if wider and wider[0].texts == layout.texts:
        found = guess(table.columns, wider[0].roles, chosen)
        if found and _plainly_fills(found[-1], wider[0].roles[-1]):
            return wider[0], found
    return layout, chosen


def _plainly_fills(column: Column, role: Role) -> bool:
    # Under a header only a name will do: a text's author is neither its positive nor its label.
    return column.name is None or column.key in role.names or (role in (SCORE, LABEL) and column.is_label())


def _score(cell: str) -> float:
    score = {"true": 1.0, "false": 0.0}.get(cell.lower(), number(cell))
    if score is None or not math.isfinite(score):
        raise ValueError(
            f"the score {excerpt(cell)} is not a finite number" if cell else "the score is missing"
        )
    return score


def as_label(cell: str) -> str:
    """One spelling for what only a program tells apart: 1, 1.0 and 1.0E+00; true and TRUE; Unicode forms."""
    cell = unicodedata.normalize("NFKC", cell)
    if cell.lower() in ("true", "false"):
        return cell.lower()
    value = number(cell) if re.fullmatch(r"[+-]?\d+(\.\d+|,\d\d?)([eE][+-]?\d\d?)?", cell) else None
    return str(int(value)) if value is not None and value.is_integer() else cell


def check_labels(name: str, labels: Iterable[str]) -> None:
    """Warn of a class that is more likely a slip."""
    distinct = sorted({*labels} - {""})
    spellings: dict[str, str] = {}
    for label in distinct:
        if (other := spellings.setdefault(label.casefold().rstrip("."), label)) != label:
            return warn(f"{name}: the labels {excerpt(other)} and {excerpt(label)} are taken as two classes")
    words = [label for label in distinct if not re.fullmatch(r"-?\d+([.,]\d+)?", label)]
    if len(words) == 1 and len(distinct) > 2:
        warn(f"{name}: the label {excerpt(words[0])} is taken as a class, though the others are numbers")
