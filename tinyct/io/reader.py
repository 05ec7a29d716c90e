"""The one reader of users' data, from a file or a list. Each function asks for another kind of row."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tinyct.errors import warn
from tinyct.io.tables.cells import Row, as_label, as_score
from tinyct.io.tables.columns import PAIR, TRIPLET, Schema, choose_columns, schemas_named
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.qa_formats import is_unanswerable
from tinyct.io.tables.source import Source, excerpt, pluralize
from tinyct.io.tables.table import Column, Table

__all__ = ["Source", "read_examples", "read_inputs", "read_labelled", "read_texts"]

EMPTY_TEXT = "row{s} with an empty text"
PRINTED_LIST = re.compile(r"""\[(\]$|['"{].*(['"}]\]$|.{150}))""", re.DOTALL)  # as pandas writes one to CSV


class ContrastiveRow(NamedTuple):
    anchor: str
    positives: tuple[str, ...]
    negatives: tuple[str, ...]

    def expand(self, schema: Schema) -> list[tuple[str, ...]]:
        """Give pairs or triplets that use each text. The shorter list repeats."""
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
    return _every_row(source, [{1: "text", 2: "any pair"}[texts]])


def read_labelled(source: Source) -> Iterator[tuple[str, str]]:
    """Yield each row's text with its label, which is "" if it has none."""
    return ((text, "".join(label)) for text, *label in _every_row(source, ["text", "labelled text"]))


def read_examples(source: Source, layouts: Sequence[str] = ("text", "pair")) -> Iterator[tuple[Any, ...]]:
    """Yield each row in whichever of the named schemas the data has. An incomplete row is skipped."""
    with open_examples(source, layouts) as table:
        yield from examples_of(table, *choose_columns(table, layouts), "candidates" in layouts)


def open_examples(source: Source, layouts: Sequence[str]) -> Any:
    return open_table(source, len(schemas_named(layouts)[-1].fields), all_keys=True)


def examples_of(table: Table, schema: Schema, columns: list[Column], whole: bool = False) -> Iterator[Any]:
    """Yield the complete rows. With `whole`, an anchor comes once, with all its positives and negatives."""
    source = table.source
    is_empty = True
    if schema in (PAIR, TRIPLET):
        examples = _pairs_or_triplets(table, schema, columns, whole)
    else:
        examples = _parsed_rows(table, schema, columns)
    for example in examples:
        is_empty = False
        yield example
    if is_empty:
        reasons = " and ".join(pluralize(count, kind) for kind, (count, _) in source.skipped.items())
        raise source.error("there are no rows" + (f" left, after skipping {reasons}" if reasons else ""))


def contrastive_rows(table: Table, schema: Schema, columns: list[Column]) -> Iterator[tuple[int, Any]]:
    """Yield each row's line and its ContrastiveRow. Further columns of positives and negatives are used."""
    anchor, second, *others = columns
    if len(table.flagged) < 2:
        others += [column for column in table.columns if column.role == "positive" == second.role]
        others += [column for column in table.columns if column.role == "negative" and schema is TRIPLET]
    positives = list(dict.fromkeys([second, *(x for x in others if x.role == "positive" == second.role)]))
    negatives = [column for column in dict.fromkeys(others) if column not in positives]
    for column in positives + negatives:
        if column.mostly(lambda value: bool(PRINTED_LIST.match(value))) and column.role in (
            "positive",
            "negative",
        ):
            raise table.source.error(
                f"column {column} holds lists written as text: save the data as JSON Lines"
            )
    for row in table.rows:
        if is_unanswerable(row.cells):
            table.source.skip("question{s} with no answer", row.line)
        else:
            if isinstance(row.cells, tuple) and len(row.cells) == 2 and negatives:  # it may have no negative
                row = row._replace(cells=(*row.cells, None))
            texts = table.texts(row, positives), table.texts(row, negatives)
            yield row.line, ContrastiveRow(table.text(row, anchor), *texts)


def _pairs_or_triplets(table: Table, schema: Schema, columns: list[Column], whole: bool) -> Iterator[Any]:
    for line, row in contrastive_rows(table, schema, columns):
        if not row.anchor.strip() or not row.positives or not (whole or schema is PAIR or row.negatives):
            table.source.skip(EMPTY_TEXT, line)
        else:
            yield from [row] if whole else row.expand(schema)


def _parsed_rows(table: Table, schema: Schema, columns: list[Column]) -> Iterator[tuple[Any, ...]]:
    last = schema.fields[-1]
    no_label = no_label_marks(table)
    for row in table.rows:
        texts = texts_of(table, row, columns[: schema.texts])
        label = "" if last == "text" else as_label(table.text(row, columns[-1]).strip())
        if not all(map(str.strip, texts)):
            table.source.skip(EMPTY_TEXT, row.line)
        elif last == "text":
            yield texts
        elif label in no_label:
            table.source.skip(f"row{{s}} with no {last}", row.line)
        else:
            yield *texts, label if last == "label" else _score(table, row, columns, last)


def _score(table: Table, row: Row, columns: list[Column], field: str) -> float:
    first, _, column = columns
    text = table.text(row, column).strip()
    score = as_score(text)
    if score is None or not math.isfinite(score):
        advice = "if it marks a row with none, pass it to --no-label"
        raise table.source.error(f"the score {excerpt(text)} is not a finite number: {advice}", row.line)
    may_be_class = column.role in ("label", "class") and first.role != "query" and len(table.flagged) < 3
    if field == "relevance" and may_be_class and score not in (0, 1) and not column.holds_fractions:
        problem = f"is {excerpt(text)} in column {column} a class, as in NLI, or a grade of relevance?"
        raise table.source.error(f"{problem} For a grade, name all three columns with --column", row.line)
    return score


def no_label_marks(table: Table) -> set[str]:
    """Give the cells that mean no label: an empty one, those of --no-label, and those of SNLI's format."""
    return {"", *map(as_label, table.source.no_label), *(("-", "-1") if table.is_nli else ())}


def texts_of(table: Table, row: Row, columns: Sequence[Column]) -> tuple[str, ...]:
    """In BEIR's layout, which is known by its _id, a document is its title and its text."""
    texts = tuple(table.text(row, column) for column in columns)
    if len(texts) == 1 and not table.flagged:
        named = {column.name: column for column in table.columns}
        if columns[0].name == "text" and "_id" in named and "title" in named:
            return (" ".join([*table.texts(row, [named["title"]]), *texts]).strip(),)
    return texts


def _every_row(source: Source, layouts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    is_empty = True
    with open_table(source, len(schemas_named(layouts)[-1].fields)) as table:
        if table.columns:
            schema, columns = choose_columns(table, layouts)
            no_label = no_label_marks(table)
            for row in table.rows:
                is_empty = False
                labels = [as_label(table.text(row, column).strip()) for column in columns[schema.texts :]]
                texts = texts_of(table, row, columns[: schema.texts])
                yield *texts, *("" if label in no_label else label for label in labels)
    if is_empty:
        warn(f"{source.name} holds no rows")
