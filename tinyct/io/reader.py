"""The one reader of users' data. Each function streams, and differs only in the rows that it asks for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tinyct.errors import warn
from tinyct.io.layouts import as_label, check_positives, find_layout, narrowest_first
from tinyct.io.source import Source
from tinyct.io.table import Table, open_table

__all__ = ["Source", "read_examples", "read_inputs", "read_labelled", "read_texts"]


def read_texts(source: Source) -> Iterator[str]:
    """One text for each row, in order; an empty cell gives ""."""
    return (text for (text,) in read_inputs(source, 1))


def read_inputs(source: Source, texts: int) -> Iterator[tuple[str, ...]]:
    """One or two texts for each row, in order. An empty cell gives "", and labels are ignored."""
    return _every_row(source, [{1: "text", 2: "pair"}[texts]])


def read_labelled(source: Source) -> Iterator[tuple[str, str]]:
    """As read_texts, with each row's label, or "" if it has none."""
    for text, *label in _every_row(source, ["text", "labelled text"]):
        yield text, as_label(label[0]) if label else ""


def read_examples(source: Source, layouts: Sequence[str] = ("text", "pair")) -> Iterator[tuple[Any, ...]]:
    """Each row in whichever of the named layouts the file has. A row with an empty text is skipped."""
    with open_table(source, len(narrowest_first(layouts)[0].roles)) as table:
        yield from examples_of(table, layouts)


def examples_of(table: Table, layouts: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    source = table.source
    if not table.columns:
        raise source.error("there are no rows")
    layout, columns = find_layout(table, narrowest_first(layouts))
    if layout.texts == len(columns) > max(1, len(source.column)):
        check_positives(table, columns)
    for line, cells in _complete(source, table.read(columns), layout.texts):
        try:
            yield layout.parse(cells)
        except ValueError as error:
            raise source.error(str(error), line) from None


def _every_row(source: Source, layouts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    allowed, line = narrowest_first(layouts), 0
    with open_table(source, len(allowed[0].roles)) as table:
        if table.columns:
            for line, cells in table.read(find_layout(table, allowed)[1]):  # noqa: B007
                yield tuple(cells)
    if not line:
        warn(f"{source.name} holds no rows")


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
