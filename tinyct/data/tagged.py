"""Words and their tags, from a file or from a list."""

from collections.abc import Iterator
from typing import Any

from tinyct.data.rows import fingerprint, is_file, listed_rows, table_of_dicts
from tinyct.errors import TinyctError
from tinyct.io.labels import check_labels
from tinyct.io.source import Source
from tinyct.io.tagged import Tagged, read_tagged, tagged_of
from tinyct.text.tags import check_tags


class TaggedDataset:
    def __init__(self, data: Any, reading: dict[str, Any]) -> None:
        self.texts = load_tagged(data, **reading)
        self.fingerprint = fingerprint(self.texts)

    def inputs(self) -> Iterator[str]:
        return (" ".join(text.words) for text in self.texts)


def load_tagged(data: Any, **reading: Any) -> list[Tagged]:
    if is_file(data):
        name = Source(data).name
        texts = read_tagged(Source(data, **reading))
    else:
        name = "the data"
        with table_of_dicts(
            [_record(n, row) for n, row in enumerate(listed_rows(data, reading))], reading
        ) as table:
            texts = tagged_of(table)
    tags = {tag for text in texts for tag in text.tags}
    check_labels(name, tags)
    check_tags(name, tags)
    return texts


def _record(n: int, row: Any) -> Any:
    if isinstance(row, tuple) and len(row) == 2:
        return {"tokens": row[0], "tags": row[1]}
    if isinstance(row, tuple) or not hasattr(row, "items"):
        raise TinyctError(f"example {n} should be a list of words and a list of their tags, not {row!r:.60}")
    return row
