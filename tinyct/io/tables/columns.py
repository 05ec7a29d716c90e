"""How a table's columns are chosen: by --column; else by their known names; else by their order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tinyct.errors import TinyctError, warn
from tinyct.io.tables.names import GRADES, TEXT_ROLES
from tinyct.io.tables.table import Column, Table

# For each field of a schema, the roles of the columns that fill it, best first.
FIELD_ROLES = {
    "text": ["text"],
    "first": ["query", "first"],
    "second": ["positive", "second", "text", "context"],
    "negative": ["negative"],
    "score": ["score", "relevance", "rating", "label", "class", "grade"],
    "relevance": ["relevance", "score", "rating", "label", "class", "grade"],
    "label": ["label", "class", "category", "rating", "relevance", "grade"],
}
TEXT_FIELDS = ("text", "first", "second", "negative")
NOT_ALL_POSITIVES = (
    "Keep only the positive rows, such as those labelled entailment or 1, and give just their texts; "
    "or train sbert-classify on labels, or sbert-regress on scores"
)


class Schema(NamedTuple):
    fields: tuple[str, ...]  # its texts, then perhaps a score or a label
    description: str

    @property
    def texts(self) -> int:
        return sum(field in TEXT_FIELDS for field in self.fields)


PAIR = Schema(("first", "second"), "two texts")
TRIPLET = Schema(("first", "second", "negative"), "an anchor, a positive and a negative")
SCHEMAS = {
    "text": Schema(("text",), "one column of text"),
    "pair": PAIR,
    "triplet": TRIPLET,
    "scored pair": Schema(("first", "second", "score"), "two texts and a score"),
    "labelled text": Schema(("text", "label"), "a text and a label"),
    "labelled pair": Schema(("first", "second", "label"), "two texts and a label"),
    "candidates": TRIPLET,  # with any number of positives and of negatives, none included
    "any pair": Schema(("first", "second"), "a pair of texts"),  # which need not be a positive one
    "graded pair": Schema(("first", "second", "relevance"), "a query, a document and its relevance"),
}


def schemas_named(names: Sequence[str]) -> list[Schema]:
    """Give the schemas, widest first. Among those of one width, the order of `names` is kept."""
    if isinstance(names, str) or not names or not set(names) <= set(SCHEMAS):
        known = ", ".join(map(repr, list(SCHEMAS)[:6]))
        raise TinyctError(f"layouts should be a tuple of some of {known}, not {names!r}")
    schemas = [SCHEMAS[name] for name in names] + ([PAIR] if "candidates" in names else [])
    return sorted(dict.fromkeys(schemas), key=lambda schema: -len(schema.fields))


def choose_columns(table: Table, names: Sequence[str]) -> tuple[Schema, list[Column]]:
    """Give the schema that the table has, of those that `names` lists, and a column for each field."""
    schemas = schemas_named(names)
    narrowest = schemas[-1]
    if not table.columns:
        raise table.source.error("there are no rows")
    # Flags name all the texts that are wanted. They may leave a score or a label to be found.
    for schema in sorted(schemas, key=lambda schema: schema.texts) if table.flagged else schemas:
        if chosen := _fill(table, schema, narrowest):
            _check_unused(table, schema, chosen)
            return schema, chosen
    if table.flagged and table.source.inherited:  # the flags were for another file
        table.flagged = []
        return choose_columns(table, names)
    for schema in schemas:  # the flags count even if their columns hold what was not expected
        if len(schema.fields) == len(table.flagged):
            return schema, table.flagged
    needs = ", or ".join(schema.description for schema in reversed(schemas))
    if len(table.flagged) > len(schemas[0].fields):
        raise table.source.error(f"--column is given {len(table.flagged)} times, but this needs {needs}")
    raise table.ambiguous(f"cannot tell where to find {needs}")


def _fill(table: Table, schema: Schema, narrowest: Schema) -> list[Column] | None:
    """Give a column for each field of the schema, or None if there is not just one way."""
    fields = schema.fields
    if schema is TRIPLET:  # each further flag names more negatives
        fields += ("negative",) * (len(table.flagged) - 3)
    if len(table.flagged) > len(fields):
        return None
    for column, field in zip(table.flagged, fields):
        if not _suits(column, field, schema) or (field == "label" and column.is_text):
            return None
    chosen: list[Column | None] = [*table.flagged]
    for field in fields[len(chosen) :]:
        chosen.append(_by_name(table, schema, field, chosen))

    missing = [field for field, column in zip(fields, chosen) if column is None]
    # Under a header, a wider schema needs names for its further columns: a text's author is not its positive.
    if table.has_header and any(field not in (*narrowest.fields, "score") for field in missing):
        return None
    in_order = _by_order(table, schema, missing, chosen) if missing else []
    if in_order is None:
        return None
    needs_score = narrowest.fields[-1] == "score"  # then every reading has two texts, as pairs of words do
    for column, field in zip(in_order, missing):
        if field in ("second", "negative") and not needs_score and _may_be_a_class(table, column):
            raise table.ambiguous(f"is column {column} a text or a class? {NOT_ALL_POSITIVES}")
    return [column or in_order.pop(0) for column in chosen]


def _by_name(table: Table, schema: Schema, field: str, taken: list[Column | None]) -> Column | None:
    for role in FIELD_ROLES[field]:
        named = [column for column in table.columns if column.role == role and column not in taken]
        if role != field:  # a name that merely may mean it, such as `label` for a score
            named = [column for column in named if _suits(column, field, schema)]
        if field in ("score", "relevance") and role in ("label", "class") and table.is_nli:
            continue
        if named:
            return named[0] if len(named) == 1 or role in ("positive", "negative") else None
    return None


def _by_order(table: Table, schema: Schema, fields: list[str], taken: list[Column | None]) -> Any:
    """Give the remaining columns in their order, if there are exactly as many as the fields."""
    is_file = table.source.format is not None
    roles = ("", *TEXT_ROLES) if "text" in fields else ("",)
    free = [column for column in table.columns if column not in taken and column.role in roles]
    if fields == ["text"] and len(free) == 1 and (len(table.columns) == 1 or free[0].role):
        return free  # a lone column is the text, whatever it holds
    free = [column for column in free if column.values or (column.holds_lists and "text" not in fields)]
    numbers = [column for column in free if column.holds_numbers and column.role not in TEXT_ROLES]
    if fields[-1] in TEXT_FIELDS:
        free = [column for column in free if column not in numbers]
    elif is_file and len(last := numbers or [column for column in free if not column.is_text]) == 1:
        free.sort(key=lambda column: column in last)  # a score or a label may stand anywhere
    if len(free) != len(fields) or not all(_suits(*each, schema) for each in zip(free, fields)):
        return None
    return free


def _may_be_a_class(table: Table, column: Column) -> bool:
    """Such as "entailment", which is neither a positive nor a negative."""
    are_words = len(set(column.values)) > 1 and " " not in "".join(column.values)
    return column.holds_classes and (table.source.format is not None or are_words)


def _suits(column: Column, field: str, schema: Schema) -> bool:
    if field in TEXT_FIELDS:
        return column.role in TEXT_ROLES or (column.role not in GRADES and not column.holds_numbers)
    if field != "label":
        return column.holds_numbers or not (column.values or column.holds_lists)
    is_score = schema.texts == 2 and column.holds_fractions
    is_sentence = not column.role and column.mostly(lambda value: len(value) > 40)
    return not is_score and not is_sentence


def _check_unused(table: Table, schema: Schema, chosen: list[Column]) -> None:
    """Pairs beside a score, a label or a column of yes and no are not all positives."""
    unused = [column for column in table.columns if column not in chosen]
    grades = [column for column in unused if column.role in GRADES or _may_grade(column)]
    varied = [column for column in grades if len(set(column.values)) > 1]
    if schema is PAIR and ((grades and len(table.flagged) < 2) or (varied and table.is_nli)):
        raise table.ambiguous(f"column {grades[0]} may grade these pairs. {NOT_ALL_POSITIVES}")
    lost = varied if schema in (PAIR, TRIPLET) else []
    if schema.texts == 2 and not table.flagged:
        lost += [column for column in unused if column.role == "negative"]
    if lost and "relevance" in schema.fields:
        raise table.ambiguous(f"this needs {schema.description}, and cannot use column {lost[0]}")
    if lost:
        warn(f"{table.source.name}: column {lost[0]} is not used")


def _may_grade(column: Column) -> bool:
    if column.role or not column.values or column.name == "is_impossible":  # SQuAD's, which the reader obeys
        return False
    is_binary = column.holds_classes and len(set(column.values)) == 2
    return column.name is None or column.holds_numbers or is_binary
