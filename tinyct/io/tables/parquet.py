"""Read Parquet with pyarrow, from one file or from a folder of shards."""

import json
import os
import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import IO, Any

from tinyct.errors import TinyctError, require
from tinyct.io.tables.cells import MAX_CELL, Row, Unreadable
from tinyct.io.tables.source import Source, parquet_shards
from tinyct.io.tables.text import open_bytes

MAX_UNPACKED = 500_000_000  # bytes: of a workbook's parts, and of a copy from a pipe or from gzip
BATCH_BYTES = 128_000_000


def parquet_rows(source: Source) -> Generator[Row, None, None]:
    require("pyarrow", "pyarrow", "reading Parquet")
    parquet = require("pyarrow.parquet", "pyarrow", "reading Parquet")
    shards = parquet_shards(source.path)
    splits = {found[0] for shard in shards if (found := re.search("train|test|valid|dev", shard.stem))}
    if len(splits) > 1:
        raise source.error(f"it holds the splits {' and '.join(sorted(splits))}: give the files of one")
    numbers = count(1)
    for shard in [replace(source, path=path) for path in shards] or [source]:
        with open_seekable(shard, "Parquet file") as file:
            options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
            reader = parquet.ParquetFile(file, **options)
            info = json.loads((reader.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = info.get("info", {}).get("features", {})
            for batch in reader.iter_batches(_batch_size(shard, reader.metadata), use_threads=False):
                names = batch.schema.names
                columns = [_values(column, features.get(name)) for name, column in zip(names, batch.columns)]
                yield from (Row(next(numbers), dict(zip(names, cells)), "") for cells in zip(*columns))


def _batch_size(source: Source, metadata: Any) -> int:
    """Return a number of rows that fits in memory even if each cell is as large as its whole column."""
    largest = 1  # Parquet stores a repeated cell once, so a column's size bounds only one cell
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if column.total_uncompressed_size > MAX_CELL * max(1, column.num_values):
                raise source.error(f"a cell has over {MAX_CELL:,} bytes")
            largest = max(largest, column.total_uncompressed_size)
    return max(1, min(64, BATCH_BYTES // largest))


def _values(column: Any, feature: Any) -> list[Any]:
    if str(column.type).startswith(("time", "date", "duration")):  # Python's times hold no nanoseconds
        column = column.cast("string")
    try:
        values = column.to_pylist()
    except ValueError as error:  # this matters only if the column is used
        return [Unreadable(f"cannot be read ({error})")] * len(column)
    feature = feature[0] if isinstance(feature, list) else feature or {}
    names = feature.get("feature", feature).get("names")
    return _class_names(values, names) if isinstance(names, list) else values


def _class_names(value: Any, names: list[str]) -> Any:
    """Replace a ClassLabel's numbers by their names. The datasets library stores no label as -1."""
    if isinstance(value, list):
        return [_class_names(item, names) for item in value]
    if isinstance(value, int):
        return names[value] if value >= 0 else None
    return value


@contextmanager
def open_seekable(source: Source, kind: str) -> Iterator[IO[bytes]]:
    """Yield a file that can seek, as Parquet and workbooks need. A pipe or gzip is copied to disk first."""
    with open_bytes(source) as stream:
        try:
            if source.path != "-" and os.path.isfile(stream.name) and not hasattr(stream, "fileobj"):
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                while block := stream.read(1 << 20):
                    copy.write(block)
                    if copy.tell() > MAX_UNPACKED:
                        problem = f"over {MAX_UNPACKED:,} bytes from a pipe or gzip"
                        raise source.error(f"{problem}: give a plain file")
                yield copy
        except TinyctError:
            raise
        except MemoryError:
            raise source.error("one row unpacks to more than fits in memory") from None
        except Exception as error:  # on a damaged file, the libraries raise errors of many classes
            reason = " ".join(str(error).split())[:200] or type(error).__name__
            advice = "it is damaged, or needs another --format"
            raise source.error(f"not a whole {kind} ({reason}): {advice}") from error
