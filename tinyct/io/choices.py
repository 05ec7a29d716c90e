"""Multiple choice: each row is a context, two or more answers, and the number of the right one from 0."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.columns import LABEL, TEXT, flagged, number, unclear
from tinyct.io.source import Source, excerpt
from tinyct.io.table import Table, open_table

CHOICE = re.compile(r"(choice|option|ending|answer|alternative)(\d+|[a-z])")


def read_choices(source: Source, labelled: bool = True) -> Iterator[tuple[str, ...]]:
    with open_table(source, 3) as table:
        yield from choices_of(table, labelled)


def has_choices(table: Table) -> bool:
    return sum(bool(CHOICE.fullmatch(column.key)) and column.key != "answers" for column in table.columns) > 1


def choices_of(table: Table, labelled: bool = True) -> Iterator[tuple[str, ...]]:
    """Answers are the columns named like choice1. The context is any text, and then any question."""
    source, columns = table.source, table.columns
    if not columns:
        raise source.error("there are no rows")
    if source.column:
        chosen, parts = [flagged(source, columns, flag) for flag in source.column], 1
    else:
        answers = [column for column in columns if CHOICE.fullmatch(column.key)]
        label = [column for column in columns if column.key in LABEL.names | {"answer"}]
        others = [column for column in columns if column not in answers + label]
        context = [column for column in others if column.key in TEXT.names | {"context", "stem"}]
        context = sorted(context, key=lambda column: column.key in ("question", "query"))
        if not context and len(sentences := [column for column in others if column.is_sentences()]) == 1:
            context = sentences
        fits = context and has_choices(table) and (len(label) == 1 or not labelled)
        chosen, parts = (context + answers + label * labelled if fits else []), len(context)
    if len(chosen) < parts + 2 + labelled:
        need = "a context, two or more choices" + " and a label" * labelled
        raise unclear(source, columns, f"cannot tell where to find {need}")
    line = 0
    for line, cells in table.read(chosen):
        yield _parse([" ".join(filter(None, cells[:parts])), *cells[parts:]], labelled, source.where(line))
    if not line:
        raise source.error("there are no rows")


def listed_choices(rows: Sequence[Any]) -> Iterable[tuple[str, ...]]:
    for n, row in enumerate(rows):
        is_texts = isinstance(row, tuple) and all(isinstance(text, str) for text in row[:-1])
        if not is_texts or len(row) < 4 or len(row) != len(rows[0]):
            raise TinyctError(
                f"example {n} should be a context, the same number of choices as all, and a label"
            )
        yield _parse([*row[:-1], str(row[-1])], True, f"example {n}")


def _parse(cells: list[str], labelled: bool, where: str) -> tuple[str, ...]:
    """The label may also be a letter from A, or the right answer itself."""
    if not labelled:
        return tuple(cells)
    context, *answers, label = cells
    for n in range(len(answers)):
        if number(label) == n:
            return context, *answers, str(n)
    for n, answer in enumerate(answers):
        if label and (label == answer or (label not in answers and label.upper() == chr(65 + n))):
            return context, *answers, str(n)
    raise TinyctError(f"{where}: the label {excerpt(label)} is not a choice's number, from 0 to {n}")
