"""Read rows from JSON Lines, a JSON document or a Python list."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tinyct.errors import TinyctError, warn
from tinyct.io.storage.json_config import parse_json
from tinyct.io.tables.cells import Row
from tinyct.io.tables.delimited import split_plain
from tinyct.io.tables.header import skip_blank
from tinyct.io.tables.source import Source, check_list
from tinyct.io.tables.text import MAX_LINE

SHAPES = "JSON Lines has one whole record a line, and a .json file is one array of records"


def is_json_lines(top: list[str], declared: str) -> bool:
    """Return whether the first lines are JSON Lines. The extension often names the other kind of JSON."""
    first, *more = [line.strip() for line in top if line.strip()] or [""]
    if re.match(r"\[\s*(\{|$)|\{$", first):
        return False
    return declared == "jsonl" or not first or (bool(more) and first.endswith(("}", "]", '"')))


def json_lines(source: Source, lines: Iterable[str]) -> Iterator[Row]:
    rows = skip_blank(source, split_plain(lines, None))
    parsed = (row._replace(cells=_parse(source, row.text, source.where(row.line))) for row in rows)
    return _check_shapes(source, parsed)


def json_document(source: Source, lines: Iterable[str]) -> Any:
    """Parse all the lines as one JSON value, which has the size limit of one line."""
    text = io.StringIO()
    size = 0
    for line in lines:
        size += text.write(line)
        if size > MAX_LINE:
            raise source.error(f"a JSON array has over {MAX_LINE:,} characters: save it as JSON Lines")
    return _parse(source, text.getvalue(), source.name)


def rows_of_list(source: Source, records: Any) -> Iterator[Row]:
    return _check_shapes(source, (Row(n, record, "") for n, record in enumerate(check_list(records), 1)))


def _parse(source: Source, text: str, where: str) -> Any:
    try:
        value = parse_json(text.rstrip(), where)
    except TinyctError as error:
        raise TinyctError(f"{error}; {SHAPES}") from None
    if "\\ud" in text or "\\uD" in text:
        repaired, count = re.subn("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False))
        if count:
            warn(f"{source.name}: half of a surrogate pair is not a character, so it is read as U+FFFD")
            return json.loads(repaired)
    return value


def _check_shapes(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Yield rows that are all dicts or all tuples. A lone text becomes a dict with the key "text"."""
    first_shape = None
    for row in rows:
        record = row.cells
        if isinstance(record, str):
            shape, cells = "an object or a text", {"text": record}
        elif isinstance(record, Mapping):
            shape, cells = "an object or a text", {str(name): value for name, value in record.items()}
        elif isinstance(record, Iterable) and not isinstance(record, bytes):
            shape, cells = "a list", tuple(record)  # type: ignore[assignment]
        else:
            raise source.error(f"a row is a text, a list of cells or an object, not {record!r:.40}", row.line)
        first_shape = first_shape or shape
        if shape != first_shape:
            raise source.error(f"{shape}, but the first row is {first_shape}", row.line)
        yield row._replace(cells=cells)
