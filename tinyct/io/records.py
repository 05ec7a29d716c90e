"""Records to rows: JSON Lines, one JSON array, or a list in Python."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tinyct.errors import TinyctError, warn
from tinyct.io.jsontext import parse_json
from tinyct.io.lines import MAX_LINE, SURROGATE
from tinyct.io.notes import Notes
from tinyct.io.rows import MAX_COLUMNS, Row, skip_blank, split_plain
from tinyct.io.source import Source
from tinyct.io.table import Table, record_table

SHAPES = "JSON Lines has one whole record a line, and a .json file is one array of records"


def json_lines(notes: Notes, lines: Iterable[str]) -> Iterator[Row]:
    source = notes.source
    rows = skip_blank(notes, split_plain(lines, None))
    parsed = (Row(row.line, _parse(source, row.text, source.where(row.line)), row.text) for row in rows)
    return _of_one_shape(source, parsed)


def json_array(source: Source, lines: Iterable[str]) -> list[Any]:
    """It is parsed whole, so it has the limit of one line."""
    text = io.StringIO()
    size = 0
    for line in lines:
        size += text.write(line)
        if size > MAX_LINE:
            raise source.error(f"a JSON array has over {MAX_LINE:,} characters: save it as JSON Lines")
    return _parse(source, text.getvalue(), source.name)


def table_of_records(notes: Notes, records: Sequence[Any]) -> Table:
    """These are all at hand, so a key is a column however late it first comes."""
    names = list(dict.fromkeys(name for record in records if isinstance(record, dict) for name in record))
    if len(names) > MAX_COLUMNS:
        raise notes.source.error(f"over {MAX_COLUMNS:,} columns")
    rows = (Row(n, record, "") for n, record in enumerate(records, 1))
    return record_table(notes, _of_one_shape(notes.source, rows), names)


def _parse(source: Source, text: str, where: str) -> Any:
    try:
        value = parse_json(text.rstrip(), where)
    except TinyctError as error:
        raise TinyctError(f"{error}; {SHAPES}") from None
    if "\\ud" in text or "\\uD" in text:
        mended, count = SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
        if count:
            warn(f"{source.name}: half of a surrogate pair is not a character, so it is read as U+FFFD")
            return json.loads(mended)
    return value


def _of_one_shape(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """A record is an object, a list of cells, or a text alone, and all are of one kind."""
    first_shape = None
    for row in rows:
        record = row.cells
        if isinstance(record, dict | str):
            shape = "an object or a text"
        elif isinstance(record, list) and not any(isinstance(cell, dict) for cell in record):
            shape = f"a list of {len(record)}"
        else:
            raise source.error(f"a record must be an object, a list of cells or a text; {SHAPES}", row.line)
        first_shape = first_shape or shape
        if shape != first_shape:
            raise source.error(f"{shape}, but the first record is {first_shape}", row.line)
        yield row._replace(cells={"text": record}) if isinstance(record, str) else row
