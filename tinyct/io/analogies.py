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
        named = [column for key in "abcd" for column in table.columns if column.key == key]
        columns = columns or named or [column for column in table.columns if column.is_words()][:4]
        scored = not (source.column or named) and any(column.is_numbers() for column in table.columns)
        if len(columns) != 4 or scored:
            yield from examples_of(table, ("scored pair",))
            return
        for line, cells in table.read(columns):
            if not all(cells):
                raise source.error("an analogy needs four words", line)
            yield tuple(cells)
