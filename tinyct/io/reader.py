"""The one reader of users' data. Its functions differ only in the rows that they ask for.

Each streams, unless it reads labels: it takes them all to tell which one means "no label".
"""

from collections.abc import Iterator, Sequence
from typing import Any

from tinyct.errors import warn
from tinyct.io.candidates import candidates_of, find_columns
from tinyct.io.columns import Column
from tinyct.io.labels import as_label, no_label_marks
from tinyct.io.layouts import PAIR, TRIPLET, Layout, find_layout, narrowest_first
from tinyct.io.opening import open_table
from tinyct.io.roles import LABEL, SCORE
from tinyct.io.source import Source, counted, excerpt
from tinyct.io.table import Table

__all__ = ["Source", "read_examples", "read_inputs", "read_labelled", "read_texts"]

EMPTY_TEXT = "row{s} with an empty text"


def read_texts(source: Source) -> Iterator[str]:
    """One text for each row, in order; an empty cell gives ""."""
    return (text for (text,) in read_inputs(source, 1))


def read_inputs(source: Source, texts: int) -> Iterator[tuple[str, ...]]:
    """One or two texts for each row, in order. An empty cell gives "", and labels are ignored."""
    return _every_row(source, [{1: "text", 2: "pair"}[texts]])


def read_labelled(source: Source) -> Iterator[tuple[str, str]]:
    """As read_texts, with each row's label, or "" if it has none."""
    rows = []
    for text, *rest in _every_row(source, ["text", "labelled text"]):
        rows.append((text, as_label(rest[0]) if rest else ""))
    marks = no_label_marks(label for _, label in rows)
    if marks:
        warn(f"{source.name}: {' and '.join(map(excerpt, sorted(marks)))} is read as no label")
    for text, label in rows:
        yield text, "" if label in marks else label


def read_examples(source: Source, layouts: Sequence[str] = ("text", "pair")) -> Iterator[tuple[Any, ...]]:
    """Each row in whichever of the named layouts the file has. An incomplete row is skipped."""
    with open_table(source, len(narrowest_first(layouts)[0].roles)) as table:
        yield from examples_of(table, layouts)


def examples_of(table: Table, layouts: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    if not table.columns:
        raise table.source.error("there are no rows")
    layout, columns = find_columns(table, narrowest_first(layouts))
    if layout in (PAIR, TRIPLET):
        examples = _contrasted(table, layout, columns, "candidates" in layouts)
    else:
        examples = _parsed(table, layout, columns)
    if layout.roles[-1] is LABEL:
        examples = iter(skip_unlabelled(table.source.name, list(examples)))
    first = next(examples, None)
    if first is None:
        reasons = [counted(count, kind) for kind, count in table.notes.skipped.items()]
        skipped = f" left, after skipping {' and '.join(reasons)}" if reasons else ""
        raise table.source.error(f"there are no rows{skipped}")
    yield first
    yield from examples


def skip_unlabelled(name: str, examples: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Without the examples whose label is a mark for "no label"."""
    marks = no_label_marks(example[-1] for example in examples)
    kept = [example for example in examples if example[-1] not in marks]
    if marks:
        rows = counted(len(examples) - len(kept), "row{s}")
        warn(f"{name}: skipped {rows} with no label, marked {' or '.join(map(excerpt, sorted(marks)))}")
    return kept


def _contrasted(
    table: Table, layout: Layout, columns: list[Column], whole: bool
) -> Iterator[tuple[Any, ...]]:
    """Each row's Candidates `whole`, or else as pairs or triplets."""
    for line, row in candidates_of(table, columns, wants_negatives=whole or layout is TRIPLET):
        if not row.anchor or not row.positives or not (whole or layout is PAIR or row.negatives):
            table.notes.skip(EMPTY_TEXT, line)
        elif whole:
            yield row
        else:
            yield from row.as_layout(layout)


def _parsed(table: Table, layout: Layout, columns: list[Column]) -> Iterator[tuple[Any, ...]]:
    texts = layout.texts
    for line, cells in table.read(columns):
        if not all(cells[:texts]):
            table.notes.skip(EMPTY_TEXT, line)
        elif layout.roles[-1] is SCORE and not cells[-1]:
            table.notes.skip("row{s} with no score", line)
        else:
            try:
                yield layout.parse(cells)
            except ValueError as error:
                raise table.source.error(str(error), line) from None


def _every_row(source: Source, layouts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    allowed = narrowest_first(layouts)
    is_empty = True
    with open_table(source, len(allowed[0].roles)) as table:
        if table.columns:
            _, columns = find_layout(table, allowed)
            for _, cells in table.read(columns):
                is_empty = False
                yield tuple(cells)
    if is_empty:
        warn(f"{source.name} holds no rows")
