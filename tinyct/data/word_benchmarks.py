"""Read benchmarks of word vectors: pairs of words with a score, or analogies, a is to b as c is to d."""

from collections.abc import Iterator
from typing import Any

from tinyct.io.reader import examples_of
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.source import Source
from tinyct.io.tables.table import Table


def read_word_tests(source: Source) -> Iterator[tuple[Any, ...]]:
    with open_table(source) as table:
        if table.source.format == "txt":
            yield from _lines_of_four(table)
            return
        named = [column for key in "abcd" for column in table.columns if column.key == key]
        non_numeric = [column for column in table.columns if column.values and not column.holds_numbers]
        columns = table.selected or named or non_numeric
        if len(columns) != 4:
            yield from examples_of(table, *choose_columns(table, ["scored pair"]))
            return
        for row in table.rows:
            words = tuple(table.text(row, column) for column in columns)
            if not all(words):
                raise table.source.error("an analogy needs four words", row.line)
            yield words


def _lines_of_four(table: Table) -> Iterator[tuple[str, ...]]:
    """Yield the four words of each line. A line that starts with a colon is a heading."""
    for row in table.rows:
        if row.text.lstrip().startswith(":"):
            continue
        words = row.text.split()
        if len(words) != 4:
            raise table.source.error(
                "expected four words; for scored pairs, pass --format csv or tsv", row.line
            )
        yield tuple(words)
