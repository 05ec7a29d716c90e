"""Choose the columns of a table that a command reads.

A command accepts some schemas, which objectives call layouts, such as "pair". A schema is a tuple of fields.
`choose_columns` takes the widest schema in which every field gets a column, by three rules in turn:

1. The columns that --column selects fill the first fields, in the order given. No further text is sought.
2. A known name fills a field: `question` has the role "query" (names.py), which fills a pair's first text.
3. The remaining columns fill the remaining fields from left to right, if they are exactly as many.
   A column of numbers is never a text, and a score or a label may stand anywhere.
"""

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
        return len([field for field in self.fields if field in TEXT_FIELDS])


PAIR = Schema(("first", "second"), "two texts")
TRIPLET = Schema(("first", "second", "negative"), "an anchor, a positive and a negative")
SCHEMAS = {
    "text": Schema(("text",), "one column of text"),
    "pair": PAIR,
    "triplet": TRIPLET,
    "scored pair": Schema(("first", "second", "score"), "two texts and a score"),
    "labelled text": Schema(("text", "label"), "a text and a label"),
    "labelled pair": Schema(("first", "second", "label"), "two texts and a label"),
    "candidates": TRIPLET,  # with one or more positives, and zero or more negatives
    "any pair": Schema(("first", "second"), "a pair of texts"),  # which need not be a positive one
    "graded pair": Schema(("first", "second", "relevance"), "a query, a document and its relevance"),
}


def schemas_named(names: Sequence[str]) -> list[Schema]:
    """Return the named schemas, widest first. Among those of one width, the order of `names` is kept."""
    if isinstance(names, str) or not names or not set(names) <= set(SCHEMAS):
        known = ", ".join(map(repr, list(SCHEMAS)[:6]))
        raise TinyctError(f"layouts should be a tuple of some of {known}, not {names!r}")
    schemas = [SCHEMAS[name] for name in names] + ([PAIR] if "candidates" in names else [])
    return sorted(dict.fromkeys(schemas), key=lambda schema: -len(schema.fields))


def choose_columns(table: Table, names: Sequence[str]) -> tuple[Schema, list[Column]]:
    """Return the schema that the table fills, of those in `names`, and a column for each of its fields."""
    schemas = schemas_named(names)
    widest, narrowest = schemas[0], schemas[-1]
    if not table.columns:
        raise table.source.error("there are no rows")
    # --column names all the texts that are wanted, so then the schema with the fewest texts is tried first.
    for schema in sorted(schemas, key=lambda schema: schema.texts) if table.selected else schemas:
        if chosen := _fill_schema(table, schema, narrowest):
            _check_unused(table, schema, chosen)
            return schema, chosen
    if table.selected and table.source.inherited:  # --column was meant for another file
        table.selected = []
        return choose_columns(table, names)
    for schema in schemas:  # --column is obeyed even if its columns hold what was not expected
        if len(schema.fields) == len(table.selected):
            return schema, table.selected
    needs = ", or ".join(schema.description for schema in reversed(schemas))
    if len(table.selected) > len(widest.fields):
        raise table.source.error(f"--column is given {len(table.selected)} times, but this needs {needs}")
    raise table.ambiguous(f"cannot tell where to find {needs}")


def _fill_schema(table: Table, schema: Schema, narrowest: Schema) -> list[Column] | None:
    """Return a column for each field of the schema, or None if the three rules do not fill them all."""
    fields = schema.fields
    if schema is TRIPLET:  # each further --column names more negatives
        fields += ("negative",) * (len(table.selected) - 3)

    # 1. By --column.
    if len(table.selected) > len(fields):
        return None
    for column, field in zip(table.selected, fields):
        if not _fits(column, field, schema) or (field == "label" and column.is_text):
            return None
    chosen: list[Column | None] = [*table.selected]

    # 2. By name.
    for field in fields[len(chosen) :]:
        chosen.append(_by_name(table, schema, field, chosen))
    missing = [field for field, column in zip(fields, chosen) if column is None]
    # Under a header, only a known name makes a schema wider: the columns `text` and `author` are no pair.
    if table.has_header and any(field not in (*narrowest.fields, "score") for field in missing):
        return None

    # 3. By order.
    in_order = _by_order(table, schema, missing, chosen) if missing else []
    if in_order is None:
        return None
    needs_score = narrowest.fields[-1] == "score"  # a scored pair may repeat its words, as in SimLex-999
    for column, field in zip(in_order, missing):
        if field in ("second", "negative") and not needs_score and _may_be_a_class(table, column):
            raise table.ambiguous(f"is column {column} a text or a class? {NOT_ALL_POSITIVES}")
    return [column or in_order.pop(0) for column in chosen]


def _by_name(table: Table, schema: Schema, field: str, taken: list[Column | None]) -> Column | None:
    """Return the column whose name has the best role for the field, or None if none has or two tie."""
    for role in FIELD_ROLES[field]:
        if field in ("score", "relevance") and role in ("label", "class") and table.is_nli:
            continue  # NLI's labels are classes, even when they are numbers
        named = [column for column in table.with_role(role) if column not in taken]
        if role != field:  # a name such as `label` fills a score only if its column holds numbers
            named = [column for column in named if _fits(column, field, schema)]
        if named:
            return named[0] if len(named) == 1 or role in ("positive", "negative") else None
    return None


def _by_order(table: Table, schema: Schema, fields: list[str], taken: list[Column | None]) -> Any:
    """Return the remaining columns from left to right, or None unless they match the fields one to one."""
    roles = ("", *TEXT_ROLES) if "text" in fields else ("",)  # any other name says it is something else
    free = [column for column in table.columns if column not in taken and column.role in roles]
    if fields == ["text"] and len(free) == 1 and (len(table.columns) == 1 or free[0].role):
        return free  # a lone column is the text, whatever it holds
    free = [column for column in free if column.values or (column.holds_lists and "text" not in fields)]
    numeric = [column for column in free if column.holds_numbers and column.role not in TEXT_ROLES]
    targets = numeric or [column for column in free if not column.is_text]
    if fields[-1] in TEXT_FIELDS:
        free = [column for column in free if column not in numeric]
    elif table.source.format is not None and len(targets) == 1:
        free.sort(key=lambda column: column in targets)  # in a file, the score or label may stand anywhere
    all_fit = all(_fits(column, field, schema) for column, field in zip(free, fields))
    return free if all_fit and len(free) == len(fields) else None


def _may_be_a_class(table: Table, column: Column) -> bool:
    """Return whether the column repeats values such as "entailment", which is no positive or negative."""
    are_words = len(set(column.values)) > 1 and " " not in "".join(column.values)
    return column.holds_classes and (table.source.format is not None or are_words)


def _fits(column: Column, field: str, schema: Schema) -> bool:
    """Return whether the column's role and values allow it to fill the field."""
    if field in TEXT_FIELDS:
        return column.role in TEXT_ROLES or (column.role not in GRADES and not column.holds_numbers)
    if field in ("score", "relevance"):
        return column.holds_numbers or not (column.values or column.holds_lists)
    is_score = schema.texts == 2 and column.holds_fractions
    is_sentence = not column.role and column.mostly(lambda value: len(value) > 40)
    return not is_score and not is_sentence


def _check_unused(table: Table, schema: Schema, chosen: list[Column]) -> None:
    """Refuse, or warn, if an unused column says that the pairs are not all positives, or holds negatives."""
    unused = [column for column in table.columns if column not in chosen]
    grades = [column for column in unused if column.role in GRADES or _may_be_a_grade(column)]
    varied = [column for column in grades if len(set(column.values)) > 1]
    if schema is PAIR and ((grades and len(table.selected) < 2) or (varied and table.is_nli)):
        raise table.ambiguous(f"column {grades[0]} may grade these pairs. {NOT_ALL_POSITIVES}")
    ignored = varied if schema in (PAIR, TRIPLET) else []
    if schema.texts == 2 and not table.selected:
        ignored += [column for column in unused if column.role == "negative"]
    if ignored and "relevance" in schema.fields:
        raise table.ambiguous(f"this needs {schema.description}, and cannot use column {ignored[0]}")
    if ignored:
        warn(f"{table.source.name}: column {ignored[0]} is not used")


def _may_be_a_grade(column: Column) -> bool:
    if column.role or not column.values or column.name == "is_impossible":  # SQuAD's, which the reader obeys
        return False
    is_binary = column.holds_classes and len(set(column.values)) == 2
    return column.name is None or column.holds_numbers or is_binary
