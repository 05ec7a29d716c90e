"""Read one sheet of an Excel workbook with openpyxl. A cell is the value that the sheet shows."""

import re
import zipfile
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any
from xml.etree.ElementTree import iterparse

from tinyct.errors import require
from tinyct.io.tables.cells import Row, Unreadable, as_text
from tinyct.io.tables.header import MAX_TITLE_ROWS, find_named_row
from tinyct.io.tables.parquet import MAX_UNPACKED, open_seekable
from tinyct.io.tables.source import Source, excerpt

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
