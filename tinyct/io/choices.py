"""Multiple choice: each row is a context, two or more answers, and the number of the right one from 0."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.columns import Column, flagged, number, unclear
from tinyct.io.opening import open_table
from tinyct.io.roles import TEXT
from tinyct.io.source import Source, excerpt
from tinyct.io.table import Table

CHOICE = re.compile(r"(choice|option|ending|answer|alternative)(\d+|[a-z])")


def read_choices(source: Source, labelled: bool = True) -> Iterator[tuple[str, ...]]:
    with open_table(source, 3) as table:
        yield from choices_of(table, labelled)


def has_choices(table: Table) -> bool:
    return sum(bool(CHOICE.fullmatch(column.key)) and column.key != "answers" for column in table.columns) > 1


def choices_of(table: Table, labelled: bool = True) -> Iterator[tuple[str, ...]]:
    source = table.source
    if not table.columns:
        raise source.error("there are no rows")
    if source.column:
        chosen = [flagged(source, table.columns, flag) for flag in source.column]
        context = chosen[:1]
        rest = chosen[1:]
    else:
        context, rest = _named_columns(table, labelled)
    if not context or len(rest) < (3 if labelled else 2):
        need = "a context, two or more choices" + (" and a label" if labelled else "")
        raise unclear(source, table.columns, f"cannot tell where to find {need}")
    is_empty = True
    for line, cells in table.read(context + rest):
        is_empty = False
        text = " ".join(cell for cell in cells[: len(context)] if cell)
        row = (text, *cells[len(context) :])
        yield _with_number(row, source.where(line)) if labelled else row
    if is_empty:
        raise source.error("there are no rows")


def _named_columns(table: Table, labelled: bool) -> tuple[list[Column], list[Column]]:
    """The context: any text, then any question. And the answers, named like choice1, then the label."""
    answers = [column for column in table.columns if CHOICE.fullmatch(column.key)]
    labels = [column for column in table.columns if column.meaning == "label" or column.key == "answer"]
    if not has_choices(table) or (labelled and len(labels) != 1):
        return [], []
    others = [column for column in table.columns if column not in answers + labels]
    context = [column for column in others if TEXT.is_named(column) or column.key in ("context", "stem")]
    context.sort(key=lambda column: column.key in ("question", "query"))
    sentences = [column for column in others if column.is_sentences()]
    if not context and len(sentences) == 1:
        context = sentences
        table.notes.guess(f"reading column {context[0]} as the context", "--column")
    return context, answers + labels if labelled else answers


def listed_choices(rows: Sequence[Any]) -> Iterable[tuple[str, ...]]:
    for n, row in enumerate(rows):
        is_texts = isinstance(row, tuple) and all(isinstance(text, str) for text in row[:-1])
        if not is_texts or len(row) < 4 or len(row) != len(rows[0]):
            raise TinyctError(
                f"example {n} should be a context, the same number of choices as all, and a label"
            )
        yield _with_number((*row[:-1], str(row[-1])), f"example {n}")


def _with_number(cells: Sequence[str], where: str) -> tuple[str, ...]:
    """The label may also be a letter from A, or the right answer itself."""
    context, *answers, label = cells
    for n in range(len(answers)):
        if number(label) == n:
            return context, *answers, str(n)
    for n, answer in enumerate(answers):
        if label and (label == answer or (label not in answers and label.upper() == chr(ord("A") + n))):
            return context, *answers, str(n)
    raise TinyctError(f"{where}: the label {excerpt(label)} is not a choice's number, from 0 to {n}")
