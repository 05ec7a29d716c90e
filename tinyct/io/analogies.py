"""Tests of word vectors: pairs of words with a score, or analogies, a is to b as c is to d."""

from collections.abc import Iterator
from typing import Any

from tinyct.io.columns import flagged
from tinyct.io.reader import examples_of
from tinyct.io.source import Source
from tinyct.io.table import open_table


def read_word_tests(source: Source) -> Iterator[tuple[Any, ...]]:
    """In a text file an analogy is a line of four words, and a line that opens with a colon is a heading."""
    with open_table(source) as table:
        if table.format == "txt":
            for row in (row for row in table.rows if not row.text.lstrip().startswith(":")):
                if len(words := row.text.split()) != 4:
                    raise source.error(
                        "expected four words; for scored pairs, pass --format csv or tsv", row.line
                    )
                yield tuple(words)
            return
        columns = [flagged(source, table.columns, flag) for flag in source.column]
        columns = columns or [column for column in table.columns if column.is_words()][:4]
        if len(columns) != 4 or any(column.is_numbers() for column in table.columns if not source.column):
            yield from examples_of(table, ("scored pair",))
            return
        for line, cells in table.read(columns):
            if not all(cells):
                raise source.error("an analogy needs four words", line)
            yield tuple(cells)
