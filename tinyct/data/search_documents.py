"""Read a file that is to be searched: each row's text, perhaps its id, and the other columns as metadata."""

import math
from typing import Any, NamedTuple

from tinyct.errors import TinyctError, warn
from tinyct.io.tables.cells import LISTS, Row, Unreadable, as_text
from tinyct.io.tables.columns import choose_columns
from tinyct.io.tables.opening import open_table
from tinyct.io.tables.source import Source, excerpt
from tinyct.io.tables.table import Column

MOST_NUMBERS = 32  # a longer list of numbers is a vector, and no metadata


class Documents(NamedTuple):
    texts: list[str]
    ids: list[int | str] | None
    metadata: list[dict[str, Any]]


def read_documents_with_metadata(
    source: Source, id_column: str | None = None, keep_vectors: bool = False
) -> Documents:
    """Return a document for each row. Without `id_column`, a column named id or _id gives the ids."""
    texts: list[str] = []
    records = []
    lines = []
    id_key = None
    vector_keys: set[str] = set()
    with open_table(source) as table:
        if table.columns:
            _, (text_column,) = choose_columns(table, ["text"])
            keys = _keys(table.columns)
            text_key = keys[text_column.index]
            if id_column is not None:
                id_key = keys[table.find(id_column, "--id-column").index]
            else:
                id_key = next((keys[c.index] for c in table.columns if c.key == "id"), None)
            for row in table.rows:
                texts += table.inputs(row, [text_column])
                cells = _cells(row, keys, without=None if text_key == id_key else text_key)
                vectors = set() if keep_vectors else {key for key, cell in cells.items() if _is_vector(cell)}
                vector_keys |= vectors
                values = ((key, _as_json(cell)) for key, cell in cells.items() if key not in vectors)
                records.append({key: value for key, value in values if value not in (None, "")})
                lines.append(row.line)
    for key in sorted(vector_keys):
        warn(f"the vectors in the column {excerpt(key)} are not kept as metadata; --keep-vectors keeps them")
    if not texts:
        warn(f"{source.name} holds no rows")
    if id_key is None:
        return Documents(texts, None, records)
    try:
        _check_ids(table.source, [record.get(id_key) for record in records], lines)
    except TinyctError as error:
        if id_column is not None:
            raise
        warn(f"{error}, so the column {excerpt(id_key)} is kept as metadata, and the rows are the ids")
        return Documents(texts, None, records)
    return Documents(texts, [record.pop(id_key) for record in records], records)


def _keys(columns: list[Column]) -> list[str]:
    """Return each column's name, or a name such as column3 if it has none or a repeated one."""
    keys: list[str] = []
    for column in columns:
        name = column.name
        keys.append(name if name and name not in keys else f"column{column.index + 1}")
    return keys


def _cells(row: Row, keys: list[str], without: str | None) -> dict[str, Any]:
    """Return the row's cells by key. A JSON record may have keys that the top rows lack."""
    cells = row.cells.items() if isinstance(row.cells, dict) else zip(keys, row.cells)
    return {key: cell for key, cell in cells if key != without}


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, LISTS) and len(cell) > MOST_NUMBERS and set(map(type, cell)) <= {int, float}


def _as_json(cell: Any) -> Any:
    """Return the cell as JSON. Text stays text, so 007 is not 7; a date becomes text, and a null None."""
    if isinstance(cell, dict):
        return {key: _as_json(value) for key, value in cell.items()}
    if isinstance(cell, LISTS):
        return [_as_json(value) for value in cell]
    if isinstance(cell, int) or (isinstance(cell, float) and math.isfinite(cell)):
        return cell
    text = as_text(cell)
    return None if text is None or cell is None or isinstance(text, Unreadable) else text.strip()


def _check_ids(source: Source, ids: list[Any], lines: list[int]) -> None:
    first_line: dict[int | str, int] = {}
    for id, line in zip(ids, lines):
        if id is None:
            raise source.error("the id is missing", line)
        if type(id) not in (int, str):
            raise source.error(f"the id {id!r:.40} is not a text or a whole number", line)
        if first_line.setdefault(id, line) != line:
            raise source.error(f"the id {id!r:.40} is also that of {source.position(first_line[id])}", line)
