"""Tests of word vectors: pairs of words with a score, or analogies, a is to b as c is to d."""

from collections.abc import Iterator
from typing import Any

from tinyct.io.columns import Column, flagged
from tinyct.io.opening import open_table
from tinyct.io.reader import examples_of
from tinyct.io.source import Source
from tinyct.io.table import Table


def read_word_tests(source: Source) -> Iterator[tuple[Any, ...]]:
    with open_table(source) as table:
        if table.format == "txt":
            yield from _lines_of_four(table)
            return
        columns = _analogy_columns(table)
        if len(columns) != 4:
            yield from examples_of(table, ("scored pair",))
            return
        for line, cells in table.read(columns):
            if not all(cells):
                raise table.source.error("an analogy needs four words", line)
            yield tuple(cells)


def _lines_of_four(table: Table) -> Iterator[tuple[str, ...]]:
    """A line that opens with a colon is a heading."""
    for row in table:
        if row.text.lstrip().startswith(":"):
            continue
        words = row.text.split()
        if len(words) != 4:
            raise table.source.error(
                "expected four words; for scored pairs, pass --format csv or tsv", row.line
            )
        yield tuple(words)


def _analogy_columns(table: Table) -> list[Column]:
    """Four, if the table holds analogies."""
    if table.source.column:
        return [flagged(table.source, table.columns, flag) for flag in table.source.column]
    named = [column for key in "abcd" for column in table.columns if column.key == key]
    if named or any(column.is_numbers() for column in table.columns):
        return named
    words = [column for column in table.columns if column.is_words()][:4]
    if len(words) == 4 and (words[0].name is not None or words != table.columns):
        table.notes.guess(f"reading column {' and '.join(map(str, words))}", "--column")
    return words
