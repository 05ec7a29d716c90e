"""The one reader of users' data. Each function streams, and differs only in the columns that it asks for."""

import math
from collections.abc import Iterable, Iterator

from tinyct.errors import warn
from tinyct.io.columns import FIRST, SCORE, SECOND, TEXT, Column, choose, guess, number, unclear
from tinyct.io.source import Source, excerpt
from tinyct.io.table import Table, open_table

__all__ = ["Source", "read_examples", "read_scored_pairs", "read_texts"]


def read_texts(source: Source) -> Iterator[str]:
    """One text for each row, in order; an empty cell gives ""."""
    line = 0
    with open_table(source) as table:
        if table.columns:
            for line, (text,) in table.read(_text_column(table, "one column of text")):  # noqa: B007
                yield text
    if not line:
        warn(f"{source.name} holds no rows")


def read_examples(source: Source) -> Iterator[tuple[str, ...]]:
    """Training data: (text,) for each row, or (text, its positive) if the file holds pairs."""
    with open_table(source) as table:
        columns = _example_columns(table) if table.columns else []
        for _, texts in _complete(source, table.read(columns), len(columns)):
            yield tuple(texts)


def read_scored_pairs(source: Source) -> Iterator[tuple[str, str, float]]:
    """Two texts and their similarity, as in the STS data sets."""
    with open_table(source, min_columns=3) as table:
        need = "two texts and a score, in that order"
        columns = choose(source, table.columns, (FIRST, SECOND, SCORE), need) if table.columns else []
        for line, (first, second, cell) in _complete(source, table.read(columns), 2):
            score = number(cell)
            if score is None or not math.isfinite(score):
                fault = f"{excerpt(cell)} is not a finite number" if cell else "is missing"
                raise source.error(f"the score {fault}", line)
            yield first, second, score


def _text_column(table: Table, need: str) -> list[Column]:
    used = [column for column in table.columns if column.name or column.values] or table.columns
    if len(used) == 1 and not (table.source.column or used[0].is_id() or used[0].is_label()):
        return used  # whatever it holds
    return choose(table.source, table.columns, (TEXT,), need)


def _example_columns(table: Table) -> list[Column]:
    source, columns, need = table.source, table.columns, "one column of text, or two of pairs"
    if len(source.column) > 1:
        return choose(source, columns, (FIRST, SECOND), need)
    pair = None if source.column else guess(columns, (FIRST, SECOND))
    has_header = columns[0].name is not None
    # Under a header only names make a pair: a text's author is not its positive.
    if not pair or (has_header and not (pair[0].key in FIRST.names and pair[1].key in SECOND.names)):
        return _text_column(table, need)
    others = [column for column in columns if column not in pair and column.values and not column.is_id()]
    for column in others:
        if column.is_label() or not has_header:
            advice = "to train on them all as positives, give their two columns"
            raise unclear(source, columns, f"column {column} may grade these pairs; {advice}")
    if others:
        warn(f"{source.name}: every pair is taken as a positive; column {others[0]} is not used")
    return pair


def _complete(
    source: Source, rows: Iterable[tuple[int, list[str]]], texts: int
) -> Iterator[tuple[int, list[str]]]:
    """The rows whose first `texts` cells all hold something; there must be some."""
    kept = skipped = first = 0
    for line, cells in rows:
        if all(cells[:texts]):
            kept += 1
            yield line, cells
        else:
            skipped, first = skipped + 1, first or line
    if not kept:
        raise source.error("every row has an empty text" if skipped else "there are no rows")
    if skipped:
        rows_skipped = f"{skipped:,} row{'s' * (skipped > 1)}"
        warn(f"{source.name}: skipped {rows_skipped} with an empty text, the first at line {first}")
