"""Parquet and Excel's workbooks to rows, each by its library."""

import os
import tempfile
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

from tinyct.errors import TinyctError, require
from tinyct.io.cells import as_text
from tinyct.io.header import MAX_TITLE_ROWS, named_row
from tinyct.io.lines import GZIP, open_bytes
from tinyct.io.notes import Notes
from tinyct.io.rows import MAX_CELL, Row, is_blank
from tinyct.io.source import Source, excerpt

MAX_UNPACKED = 500_000_000  # bytes: of a workbook's parts, and of a copy from a pipe or from gzip
MAX_SHEET_ROWS = 1_048_576  # Excel's own


def parquet_rows(source: Source) -> Generator[Row, None, None]:
    arrow = require("pyarrow", "parquet", "reading Parquet")
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    with _seekable(source) as file, _library_errors(source, "Parquet file"):
        reader = parquet.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        _check_cells(source, reader.metadata)
        number = 0
        for batch in reader.iter_batches(batch_size=64, use_threads=False):
            # Python's own times cannot hold nanoseconds.
            columns = [x.cast("string") if arrow.types.is_temporal(x.type) else x for x in batch.columns]
            for cells in zip(*(column.to_pylist() for column in columns)):
                number += 1
                yield Row(number, dict(zip(batch.schema.names, cells)), "")


def _check_cells(source: Source, metadata: Any) -> None:
    """Before anything is unpacked: a column whose mean cell is over the limit."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if column.total_uncompressed_size > MAX_CELL * max(1, column.num_values):
                raise source.error(f"a cell has over {MAX_CELL:,} bytes")


def workbook_rows(notes: Notes) -> Generator[Row, None, None]:
    """One sheet's rows. A formula gives the value that was saved with it."""
    source = notes.source
    openpyxl = require("openpyxl", "xlsx", "reading a workbook")
    with _seekable(source) as file, _library_errors(source, ".xlsx workbook"):
        with zipfile.ZipFile(file) as archive:  # zipfile unpacks no more than a part's stated size
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
                raise source.error(f"it unpacks to over {MAX_UNPACKED:,} bytes: save it as .csv")
        with _quiet():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        yield from _choose_sheet(notes, book.worksheets)


def _choose_sheet(notes: Notes, sheets: list[Any]) -> Iterator[Row]:
    """The one that --sheet names. Else the first with a known header, or else the first with any rows."""
    source = notes.source
    names = ", ".join(excerpt(sheet.title) for sheet in sheets[:20])
    if source.sheet is not None:
        for sheet in sheets:
            if sheet.title.casefold() == source.sheet.casefold():
                return _sheet_rows(source, sheet)
        raise source.error(f"there is no sheet {excerpt(source.sheet)}. The sheets are {names}")
    tops = {}
    for sheet in sheets:
        filled = (row for row in _sheet_rows(source, sheet) if not is_blank(row))
        top = list(islice(filled, MAX_TITLE_ROWS))
        if top and sheet.sheet_state == "visible":
            tops[sheet] = top
    if not tops:
        return iter(())
    with_header = (sheet for sheet, top in tops.items() if named_row(source, top)[1])
    chosen = next(chain(with_header, tops))
    if len(tops) > 1:
        notes.guess(f"reading the sheet {excerpt(chosen.title)}, of {names}", "--sheet")
    return _sheet_rows(source, chosen)


def _sheet_rows(source: Source, sheet: Any) -> Iterator[Row]:
    unescape = require("openpyxl.utils.escape", "xlsx", "reading a workbook").unescape
    for number, values in enumerate(_values(sheet), 1):
        if number > MAX_SHEET_ROWS:
            raise source.error(f"a sheet has over {MAX_SHEET_ROWS:,} rows")
        cells = [unescape(as_text(value) or "").replace("\r\n", "\n") for value in values]
        while cells and not cells[-1]:  # cells that have only a style
            cells.pop()
        # With one line end each, rows count as lines do.
        yield Row(number, cells, "\t".join(cells).replace("\n", " ") + "\n")


def _values(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = sheet.iter_rows(values_only=True)
    while True:
        with _quiet():
            some = list(islice(rows, 100))
        if not some:
            return
        yield from some


@contextmanager
def _quiet() -> Iterator[None]:
    """openpyxl warns of styles and drop-down lists that it would not save again."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        yield


@contextmanager
def _seekable(source: Source) -> Iterator[IO[bytes]]:
    """Both formats are read from their end, so a pipe or gzip is first copied to a temporary file."""
    path = os.path.expanduser(source.path)
    with open_bytes(source) as (_, stream):
        if source.path != "-" and os.path.isfile(path):
            with open(path, "rb") as file:
                if file.read(2) != GZIP:
                    yield file
                    return
        with tempfile.TemporaryFile() as copy:
            while block := stream.read(1 << 20):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED:
                    raise source.error(f"over {MAX_UNPACKED:,} bytes from a pipe or gzip: give a plain file")
            yield copy


@contextmanager
def _library_errors(source: Source, kind: str) -> Iterator[None]:
    """On a damaged file these libraries raise errors of many classes."""
    try:
        yield
    except TinyctError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise source.error(
            f"not a whole {kind} ({reason}): it is damaged, or needs another --format"
        ) from error
