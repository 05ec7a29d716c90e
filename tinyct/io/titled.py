"""Documents with their titles, from a table that has a column of that name."""

from collections.abc import Iterator
from typing import NamedTuple

from tinyct.io.columns import flagged
from tinyct.io.layouts import LAYOUTS, find_layout
from tinyct.io.table import Table


class Titled(NamedTuple):
    id: str
    title: str  # or ""
    text: str  # as it is searched: in BEIR's layout, it starts with the title


def titled_texts(table: Table, id_column: str | None = None) -> Iterator[Titled]:
    if not table.columns:
        raise table.source.error("there are no rows")
    ids = None if id_column is None else flagged(table.source, table.columns, id_column)
    _, (texts,) = find_layout(table, [LAYOUTS["text"]])
    titles = [column for column in table.columns if column.key == "title" and column.index != texts.index]
    for row in table:
        title = " ".join(table.texts(row, titles[0])) if titles else ""
        yield Titled("" if ids is None else table.text(row, ids), title, table.text(row, texts))
