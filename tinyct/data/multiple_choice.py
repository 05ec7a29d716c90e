"""Multiple choice: each row is a context, two or more choices, and the index of the right one from 0."""

import re
from collections.abc import Sequence

from tinyct.io.reader import no_label_marks
from tinyct.io.tables.cells import as_label, as_number
from tinyct.io.tables.names import TEXT_ROLES
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.source import Source, excerpt
from tinyct.io.tables.table import Column, Table

CHOICE = re.compile(r"(?!answers$)(choice|option|ending|answer|alternative)(\d+|[a-z])")


def read_choices(source: Source, labelled: bool = True) -> list[tuple[str, ...]]:
    with open_table(source, 3) as table:
        return choices_of(table, labelled)


def has_choices(table: Table) -> bool:
    if table.flagged or (table.columns and not table.has_header):
        return len(table.flagged or table.columns) > 3
    return sum(bool(CHOICE.fullmatch(column.key)) for column in table.columns) > 1


def choices_of(table: Table, labelled: bool = True) -> list[tuple[str, ...]]:
    source = table.source
    if not table.columns:
        raise source.error("there are no rows")
    context, rest = _columns(table, labelled)
    if not context or len(rest) < (3 if labelled else 2):
        need = "a context, two or more choices" + (" and a label" if labelled else "")
        raise table.ambiguous(f"cannot tell where to find {need}")
    no_label = no_label_marks(table)
    rows = {}  # by line
    for row in table.rows:
        if isinstance(row.cells, tuple) and len(row.cells) != len(table.columns):
            raise source.error("each row should have the same number of choices", row.line)
        cells = [table.text(row, column) for column in rest]
        if labelled and as_label(cells[-1]) in no_label:
            source.skip("row{s} with no label", row.line)
        else:
            rows[row.line] = (" ".join(table.texts(row, context)), *cells)
    if not rows:
        raise source.error("there are no rows")
    if not labelled:
        return list(rows.values())
    return [(*row[:-1], str(index)) for row, index in zip(rows.values(), _right_choices(source, rows))]


def _columns(table: Table, labelled: bool) -> tuple[list[Column], list[Column]]:
    """Give the context, which is any text and then any question; and the choices, and then the label."""
    if table.flagged or not table.has_header:
        columns = table.flagged or table.columns
        return columns[:1], columns[1:]
    choices = [column for column in table.columns if CHOICE.fullmatch(column.key)]
    labels = [column for column in table.columns if column.role == "label" or column.key == "answer"]
    if labelled and len(labels) != 1:
        return [], []
    others = [column for column in table.columns if column not in choices + labels]
    context = [column for column in others if column.role in TEXT_ROLES or column.key == "stem"]
    context.sort(key=lambda column: column.role == "query")
    unnamed = [column for column in others if column.is_text]
    return context or (unnamed if len(unnamed) == 1 else []), choices + (labels if labelled else [])


def _right_choices(source: Source, rows: dict[int, tuple[str, ...]]) -> Sequence[int]:
    """A label is an index, a letter or the choice's text. One of those readings must fit every row."""
    ways = [source.choice_label] if source.choice_label else ["index", "letter", "text"]
    readings: dict[str, list[int]] = {way: [] for way in ways}
    for line, (_, *choices, label) in rows.items():
        for way in list(readings):
            fitting = [n for n, choice in enumerate(choices) if _means(way, label, n, choice)]
            if fitting:
                readings[way].append(fitting[0])
            elif len(readings) > 1:
                del readings[way]
            else:
                forms = f"an index from 0 to {len(choices) - 1}, a letter or a choice's text"
                raise source.error(f"the label {excerpt(label)} is not {forms}, as all must be alike", line)
    if len({tuple(indexes) for indexes in readings.values()}) > 1:
        advice = " or ".join(f"--choice-label {way}" for way in readings)
        raise source.error(f"every label could be a choice's {' or its '.join(readings)}: pass {advice}")
    return next(iter(readings.values()))


def _means(way: str, label: str, index: int, choice: str) -> bool:
    if way == "index":
        return as_number(label) == index
    if way == "letter":
        return label.upper() == chr(ord("A") + index)
    return as_label(label) == as_label(choice)
