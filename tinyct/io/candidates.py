"""An anchor with its positives and hard negatives: one of each, lists of them, or numbered columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tinyct.errors import warn
from tinyct.io.columns import GRADES, Column, flagged, unclear
from tinyct.io.layouts import PAIR, TRIPLET, Layout, find_layout
from tinyct.io.names import meaning
from tinyct.io.rows import Row
from tinyct.io.source import excerpt
from tinyct.io.table import Table

NOT_ALL_POSITIVES = (
    "Keep only the positive rows, such as those labelled entailment or 1, and give just their texts; "
    "or train sbert-classify on labels, or sbert-regress on scores"
)
PRINTED_LIST = re.compile(r"""\[(\]$|['"].*(['"]\]$|.{150}))""", re.DOTALL)  # as pandas writes one to CSV


class Candidates(NamedTuple):
    anchor: str
    positives: tuple[str, ...]
    negatives: tuple[str, ...]

    def as_layout(self, layout: Layout) -> list[tuple[str, ...]]:
        """Pairs or triplets that use each text. The shorter list repeats; with no negative, no triplet."""
        if layout is PAIR:
            return [(self.anchor, positive) for positive in self.positives]
        if not self.negatives:
            return []
        return [
            (self.anchor, self.positives[i % len(self.positives)], self.negatives[i % len(self.negatives)])
            for i in range(max(len(self.positives), len(self.negatives)))
        ]


def find_columns(table: Table, layouts: Sequence[Layout]) -> tuple[Layout, list[Column]]:
    """As find_layout, but a pair or a triplet ends with any further positives and negatives."""
    source = table.source
    if source.column and TRIPLET in layouts:
        further = [flagged(source, table.columns, flag) for flag in source.column[3:]]
        layout, chosen = find_layout(
            replace(table, source=replace(source, column=source.column[:3])), layouts
        )
        return layout, chosen + further
    if source.column or not {PAIR, TRIPLET} & set(layouts):
        return find_layout(table, layouts)
    positives = [column for column in table.columns if column.meaning == "positive"]
    negatives = [column for column in table.columns if column.meaning == "negative"]
    further = positives[1:] + negatives[1:]
    firsts = [column for column in table.columns if column not in further]
    layout, chosen = find_layout(replace(table, columns=firsts), layouts)
    if layout is TRIPLET:
        return layout, chosen + further
    if layout is PAIR:
        return layout, chosen + positives[1:]
    return find_layout(table, layouts) if positives[1:] else (layout, chosen)


def candidates_of(
    table: Table, chosen: Sequence[Column], wants_negatives: bool
) -> Iterator[tuple[int, Candidates]]:
    """Each row's line and its Candidates, from the columns of find_columns. Empty texts are left out."""
    anchor, positive, *others = chosen
    positives = [positive]
    if positive.meaning == "positive":
        positives += [column for column in others if column.meaning == "positive"]
    negatives = [column for column in others if column not in positives]
    for column in positives + negatives:
        if column.mostly(lambda value: bool(PRINTED_LIST.match(value))):
            warn(f"{table.source.name}: each list in column {column} is read as one text; save it as JSON")

    is_flagged = len(table.source.column) >= len(chosen)
    watched = [] if is_flagged else _check_unused(table, chosen)
    names = {column.name for column in table.columns}
    for row in table:
        if not is_flagged and isinstance(row.cells, dict) and not row.cells.keys() <= names:
            for name in [name for name in row.cells if name not in names]:  # a key that the first rows lack
                names.add(name)
                late = Column(len(names) - 1, name, [], meaning(name))
                if late.meaning == "positive":
                    positives.append(late)
                elif late.meaning == "negative" and wants_negatives:
                    negatives.append(late)
                elif late.meaning == "negative":
                    _warn_unused(table, late)
                elif late.meaning in GRADES:
                    watched.append(late)
        for column in watched:
            if table.texts(row, column):
                problem = f"column {excerpt(column.name) if column.name else column.index + 1} starts here"
                raise table.source.error(
                    f"{problem}, and may grade these pairs. {NOT_ALL_POSITIVES}", row.line
                )
        yield (
            row.line,
            Candidates(table.text(row, anchor), _texts(table, row, positives), _texts(table, row, negatives)),
        )


def _texts(table: Table, row: Row, columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(text for column in columns for text in table.texts(row, column))


def _check_unused(table: Table, chosen: Sequence[Column]) -> list[Column]:
    """Pairs beside a score or a label are not all positives. Gives such columns as are empty so far."""
    unused = [column for column in table.columns if column not in chosen and column.meaning != "id"]
    grades = [column for column in unused if column.meaning in GRADES or column.name is None]
    for column in grades:
        if column.values:
            problem = f"column {column} may grade these pairs. {NOT_ALL_POSITIVES}"
            raise unclear(table.source, table.columns, problem)
    doubtful = [column for column in unused if column.meaning == "negative"]
    if chosen[1].meaning != "positive":
        doubtful += [column for column in unused if column not in grades]
    if doubtful:
        _warn_unused(table, doubtful[0])
    return grades


def _warn_unused(table: Table, column: Column) -> None:
    table.notes.guess(f"every pair is taken as a positive, and column {column} is not used", "--column")
