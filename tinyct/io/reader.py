"""Read a user's data, from a file or a list, as tuples of texts with any score or label.

Each reader takes three steps: `open_table` parses the rows and finds the header, `choose_columns` picks a
column for each field of a schema, and a loop turns each row's cells in those columns into a tuple.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tinyct.errors import warn
from tinyct.io.tables.cells import Row, as_score
from tinyct.io.tables.columns import PAIR, TRIPLET, Schema, choose_columns, schemas_named
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.qa_formats import is_unanswerable
from tinyct.io.tables.source import Source, excerpt, pluralize
from tinyct.io.tables.table import Column, Table

__all__ = ["Source", "read_examples", "read_inputs", "read_labelled", "read_texts"]

EMPTY_TEXT = "row{s} with an empty text"
PRINTED_LIST = re.compile(r"""\[(\]$|['"{].*(['"}]\]$|.{150}))""", re.DOTALL)  # as pandas writes one to CSV


class ContrastiveRow(NamedTuple):
    """An anchor with any number of positives and of hard negatives."""

    anchor: str
    positives: tuple[str, ...]
    negatives: tuple[str, ...]

    def expand(self, schema: Schema) -> list[tuple[str, ...]]:
        """Return pairs or triplets that between them use every text. The shorter list repeats."""
        if schema is PAIR:
            return [(self.anchor, positive) for positive in self.positives]
        return [
            (self.anchor, self.positives[i % len(self.positives)], self.negatives[i % len(self.negatives)])
            for i in range(max(len(self.positives), len(self.negatives)))
        ]


def read_texts(source: Source) -> Iterator[str]:
    """Yield one text for each row, in order. An empty cell gives ""."""
    return (text for (text,) in read_inputs(source, 1))


def read_inputs(source: Source, texts: int) -> Iterator[tuple[str, ...]]:
    """Yield one or two texts for each row, in order. An empty cell gives "", and labels are ignored."""
    layout = {1: "text", 2: "any pair"}[texts]
    return _every_row(source, [layout])


def read_labelled(source: Source) -> Iterator[tuple[str, str]]:
    """Yield each row's text with its label, which is "" if it has none."""
    return ((text, "".join(label)) for text, *label in _every_row(source, ["text", "labelled text"]))


def read_examples(source: Source, layouts: Sequence[str] = ("text", "pair")) -> Iterator[tuple[Any, ...]]:
    """Yield each row in whichever of the named schemas the data has. An incomplete row is skipped."""
    with open_examples(source, layouts) as table:
        yield from examples_of(table, *choose_columns(table, layouts), "candidates" in layouts)


def open_examples(source: Source, layouts: Sequence[str]) -> Any:
    """Open the data as a table with enough columns for the narrowest of the named schemas."""
    narrowest = schemas_named(layouts)[-1]
    return open_table(source, len(narrowest.fields), all_keys=True)


def examples_of(table: Table, schema: Schema, columns: list[Column], whole: bool = False) -> Iterator[Any]:
    """Yield the complete rows. With `whole`, an anchor comes once, with all its positives and negatives."""
    source = table.source
    is_empty = True
    if schema in (PAIR, TRIPLET):
        examples = _pairs_or_triplets(table, schema, columns, whole)
    else:
        examples = _texts_and_targets(table, schema, columns)
    for example in examples:
        is_empty = False
        yield example
    if is_empty:
        reasons = " and ".join(pluralize(count, kind) for kind, (count, _) in source.skipped.items())
        raise source.error("there are no rows" + (f" left, after skipping {reasons}" if reasons else ""))


def contrastive_rows(table: Table, schema: Schema, columns: list[Column]) -> Iterator[tuple[int, Any]]:
    """Yield each row's line and its ContrastiveRow, from all the columns of positives and of negatives."""
    anchor, second, *extra = columns
    by_name = len(table.selected) < 2  # then columns such as positive_2 and negative_2 are used too
    positives = [second]
    if second.role == "positive":
        candidates = dict.fromkeys([second, *extra, *table.columns] if by_name else [second, *extra])
        positives = [column for column in candidates if column.role == "positive"]
    if by_name and schema is TRIPLET:
        extra += table.with_role("negative")
    negatives = [column for column in dict.fromkeys(extra) if column not in positives]
    for column in positives + negatives:
        if column.role in ("positive", "negative") and column.mostly(PRINTED_LIST.match):
            problem = f"column {column} holds lists written as text"
            raise table.source.error(f"{problem}: save the data as JSON Lines")
    for row in table.rows:
        if is_unanswerable(row.cells):
            table.source.skip("question{s} with no answer", row.line)
            continue
        if isinstance(row.cells, tuple) and len(row.cells) == 2 and negatives:  # a row may have no negative
            row = row._replace(cells=(*row.cells, None))
        texts = table.texts(row, positives), table.texts(row, negatives)
        yield row.line, ContrastiveRow(table.text(row, anchor), *texts)


def _pairs_or_triplets(table: Table, schema: Schema, columns: list[Column], whole: bool) -> Iterator[Any]:
    needs_negative = schema is TRIPLET and not whole
    for line, row in contrastive_rows(table, schema, columns):
        if not row.anchor.strip() or not row.positives or (needs_negative and not row.negatives):
            table.source.skip(EMPTY_TEXT, line)
        elif whole:
            yield row
        else:
            yield from row.expand(schema)


def _texts_and_targets(table: Table, schema: Schema, columns: list[Column]) -> Iterator[tuple[Any, ...]]:
    """Yield each complete row's texts, and then its label or score if the schema ends with one."""
    last_field = schema.fields[-1]
    for row in table.rows:
        texts = table.inputs(row, columns[: schema.texts])
        label = "" if last_field == "text" else table.label(row, columns[-1])
        if not all(map(str.strip, texts)):
            table.source.skip(EMPTY_TEXT, row.line)
        elif last_field == "text":
            yield texts
        elif not label:
            table.source.skip(f"row{{s}} with no {last_field}", row.line)
        elif last_field == "label":
            yield *texts, label
        else:
            yield *texts, _score(table, row, columns, last_field)


def _score(table: Table, row: Row, columns: list[Column], field: str) -> float:
    first, _, column = columns
    text = table.text(row, column).strip()
    score = as_score(text)
    if score is None or not math.isfinite(score):
        advice = "if it marks a row with none, pass it to --no-label"
        raise table.source.error(f"the score {excerpt(text)} is not a finite number: {advice}", row.line)
    may_be_class = column.role in ("label", "class") and first.role != "query" and len(table.selected) < 3
    if field == "relevance" and may_be_class and score not in (0, 1) and not column.holds_fractions:
        problem = f"is {excerpt(text)} in column {column} a class, as in NLI, or a grade of relevance?"
        raise table.source.error(f"{problem} For a grade, name all three columns with --column", row.line)
    return score


def _every_row(source: Source, layouts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield every row's texts and any label, even if they are empty, so that row i gives result i."""
    is_empty = True
    with open_table(source, len(schemas_named(layouts)[-1].fields)) as table:
        if table.columns:
            schema, columns = choose_columns(table, layouts)
            for row in table.rows:
                is_empty = False
                labels = [table.label(row, column) for column in columns[schema.texts :]]
                yield *table.inputs(row, columns[: schema.texts]), *labels
    if is_empty:
        warn(f"{source.name} holds no rows")
