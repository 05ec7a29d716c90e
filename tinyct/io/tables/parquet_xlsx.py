"""Read Parquet files and shards with pyarrow, and the values that a workbook shows with openpyxl."""

import json
import os
import re
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, islice
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from tinyct.errors import TinyctError, require
from tinyct.io.tables.cells import MAX_CELL, Row, Unreadable, as_text
from tinyct.io.tables.header import MAX_TITLE_ROWS, find_named_row
from tinyct.io.tables.source import Source, excerpt, parquet_shards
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


MAX_SHEET_ROWS = 1_048_576  # Excel's limit
ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")
UNSAVED = Unreadable("is a formula with no saved value: open the file in a spreadsheet program, and save it")


def workbook_rows(source: Source) -> Generator[Row, None, None]:
    openpyxl = require("openpyxl", "openpyxl", "reading a workbook")
    with open_seekable(source, ".xlsx workbook") as file:
        with zipfile.ZipFile(file) as archive:  # zipfile unpacks no more than a part's declared size
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
                raise source.error(f"it unpacks to over {MAX_UNPACKED:,} bytes: save it as .csv")
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
        if not sheets:
            raise source.error("no sheet was found: save it as a usual workbook, and not as Strict Open XML")
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs write them wrongly
        for sheet in _choose_sheet(source, sheets):
            yield from _sheet_rows(source, sheet, openpyxl.utils.range_boundaries)


def _choose_sheet(source: Source, sheets: list[Any]) -> list[Any]:
    """Return the sheet that --sheet names; or else the only visible one with known names, or with rows."""
    named = [sheet for sheet in sheets if sheet.title.casefold() == (source.sheet or "").casefold()]
    names = ", ".join(excerpt(sheet.title) for sheet in sheets[:20])
    if not named and source.sheet is not None and not source.inherited:
        raise source.error(f"there is no sheet {excerpt(source.sheet)}. The sheets are {names}")
    tops = {sheet: _top_rows(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    with_header = [sheet for sheet, top in tops.items() if find_named_row(source, top) is not None]
    chosen = named or with_header or [sheet for sheet, top in tops.items() if top]
    if len(chosen) > 1:
        raise source.error(f"several sheets have rows. The sheets are {names}: choose one with --sheet")
    return chosen


def _top_rows(sheet: Any) -> list[Row]:
    rows = (Row(0, [as_text(value) or "" for value in values], "") for values in sheet.values)
    return list(islice((row for row in rows if any(row.cells)), MAX_TITLE_ROWS))


def _sheet_rows(source: Source, sheet: Any, boundaries: Any) -> Iterator[Row]:
    unsaved, merged = _formulas_and_merges(sheet, boundaries)
    spanning: dict[int, tuple[str, int]] = {}  # by column: a merged cell's text, and its last row
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_SHEET_ROWS:
            raise source.error(f"a sheet has over {MAX_SHEET_ROWS:,} rows")
        cells = {}
        for column, cell in enumerate(row, 1):
            text = ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), as_text(cell.value) or "")
            if cell.data_type == "e":
                source.skip("cell{s} with an error such as #REF!", number)
            elif text or (column, number) in unsaved:
                cells[column] = text.replace("\r\n", "\n") or UNSAVED
                if (column, number) in merged:
                    spanning[column] = cells[column], merged[column, number]
        cells |= {column: text for column, (text, last_row) in spanning.items() if number <= last_row}
        texts = [cells.get(column, "") for column in range(1, max(cells, default=0) + 1)]
        yield Row(number, texts, "\t".join(texts).replace("\n", " ") + "\n")  # a row counts as one line


def _formulas_and_merges(sheet: Any, boundaries: Any) -> tuple[set[Any], dict[Any, int]]:
    """Return the formulas with no saved value, and each merged cell's last row. openpyxl streams neither."""
    unsaved = set()
    merged = {}
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                column, first_row, _, last_row = boundaries(element.get("ref"))
                merged[column, first_row] = last_row
            elif tag == "c" and element.find("{*}f") is not None and element.get("t") != "str":
                if not element.findtext("{*}v"):
                    unsaved.add(boundaries(element.get("r", "A1"))[:2])
            elif tag == "row":
                element.clear()
    return unsaved, merged
