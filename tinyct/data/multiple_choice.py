"""Multiple choice: each row is a context, two or more choices, and the index of the right one from 0."""

import re
from collections.abc import Sequence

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
    if table.selected or (table.columns and not table.has_header):
        return len(table.selected or table.columns) > 3
    return sum(bool(CHOICE.fullmatch(column.key)) for column in table.columns) > 1


def choices_of(table: Table, labelled: bool = True) -> list[tuple[str, ...]]:
    source = table.source
    if not table.columns:
        raise source.error("there are no rows")
    context, rest = _columns(table, labelled)
    if not context or len(rest) < (3 if labelled else 2):
        need = "a context, two or more choices" + (" and a label" if labelled else "")
        raise table.ambiguous(f"cannot tell where to find {need}")
    rows = {}  # by line
    for row in table.rows:
        if isinstance(row.cells, tuple) and len(row.cells) != len(table.columns):
            raise source.error("each row should have the same number of choices", row.line)
        cells = [table.text(row, column) for column in rest]
        if labelled and as_label(cells[-1]) in table.no_label_marks:
            source.skip("row{s} with no label", row.line)
        else:
            rows[row.line] = (" ".join(table.texts(row, context)), *cells)
    if not rows:
        raise source.error("there are no rows")
    if not labelled:
        return list(rows.values())
    return [(*row[:-1], str(index)) for row, index in zip(rows.values(), _right_choices(source, rows))]


def _columns(table: Table, labelled: bool) -> tuple[list[Column], list[Column]]:
    """Return the context's columns, with any question last; and the choices' columns, then the label's."""
    if table.selected or not table.has_header:
        columns = table.selected or table.columns
        return columns[:1], columns[1:]
    choices = [column for column in table.columns if CHOICE.fullmatch(column.key)]
    labels = [column for column in table.columns if column.role == "label" or column.key == "answer"]
    if labelled and len(labels) != 1:
        return [], []
    others = [column for column in table.columns if column not in choices + labels]
    context = [column for column in others if column.role in TEXT_ROLES or column.key == "stem"]
    context.sort(key=lambda column: column.role == "query")
    unnamed = [column for column in others if column.is_text]
    if not context and len(unnamed) == 1:
        context = unnamed
    return context, (choices + labels if labelled else choices)


def _right_choices(source: Source, rows: dict[int, tuple[str, ...]]) -> Sequence[int]:
    """Return each row's right index. The labels must be all indices, all letters or all choices' texts."""
    kinds = [source.choice_label] if source.choice_label else ["index", "letter", "text"]
    answers: dict[str, list[int]] = {kind: [] for kind in kinds}
    for line, (_, *choices, label) in rows.items():
        for kind in list(answers):
            fitting = [n for n, choice in enumerate(choices) if _refers_to(kind, label, n, choice)]
            if fitting:
                answers[kind].append(fitting[0])
            elif len(answers) > 1:
                del answers[kind]
            else:
                forms = f"an index from 0 to {len(choices) - 1}, a letter or a choice's text"
                raise source.error(f"the label {excerpt(label)} is not {forms}, as all must be alike", line)
    if len({tuple(indexes) for indexes in answers.values()}) > 1:
        advice = " or ".join(f"--choice-label {kind}" for kind in answers)
        raise source.error(f"every label could be a choice's {' or its '.join(answers)}: pass {advice}")
    return next(iter(answers.values()))


def _refers_to(kind: str, label: str, index: int, choice: str) -> bool:
    if kind == "index":
        return as_number(label) == index
    if kind == "letter":
        return label.upper() == chr(ord("A") + index)
    return as_label(label) == as_label(choice)
