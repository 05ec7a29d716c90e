"""Any supported file as a table."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from tinyct.io.binary import parquet_rows, workbook_rows
from tinyct.io.formats import find_delimiter, find_format
from tinyct.io.lines import read_lines
from tinyct.io.notes import Notes
from tinyct.io.records import json_array, json_lines, table_of_records
from tinyct.io.rows import look_ahead, skip_blank, split_plain, split_quoted, split_tabs, split_word_lines
from tinyct.io.source import Source
from tinyct.io.table import Table, bare_table, grid_table, record_table, text_table

WORKBOOKS = ("xlsx", "xlsm")


@contextmanager
def open_table(
    source: Source, min_columns: int = 1, keep_blank: bool = False, by_word: bool = False
) -> Iterator[Table]:
    """`keep_blank` is for the blank lines of a text file. What was skipped is told at the end.

    With `by_word`, all but records are taken for CoNLL's word a line, and come as a bare table.
    """
    stated = source.format or source.extension
    if source.sheet is not None and stated not in WORKBOOKS:
        raise source.error("--sheet is for a workbook (.xlsx)")
    if stated == "parquet":
        notes = Notes(replace(source, format="parquet"))
        with closing(parquet_rows(notes.source)) as rows:
            yield record_table(notes, rows)
    elif stated in WORKBOOKS:
        notes = Notes(replace(source, format="xlsx"))
        with closing(workbook_rows(notes)) as rows:
            yield bare_table(notes, rows) if by_word else grid_table(notes, rows)
    else:
        notes = Notes(source)
        with closing(read_lines(source)) as lines:
            yield _table_of_lines(notes, lines, min_columns, keep_blank, by_word)
    notes.report()


def _table_of_lines(
    notes: Notes, lines: Iterator[str], min_columns: int, keep_blank: bool, by_word: bool
) -> Table:
    source = notes.source
    # Joining files leaves byte-order marks at the starts of later lines too.
    head, lines = look_ahead((line.removeprefix("\ufeff") for line in lines), len)
    format = find_format(notes, head, min_columns, by_word)
    if format == "txt":
        rows = split_plain(lines, None)
        return text_table(notes, rows if keep_blank else skip_blank(notes, rows))
    if format == "jsonl":
        notes.source = replace(source, format="jsonl")
        return record_table(notes, json_lines(notes, lines))
    if format == "json":
        notes.source = replace(source, format="json")
        return table_of_records(notes, json_array(notes.source, lines))
    if by_word and format == "tsv":  # a comma or a quote is a word
        return bare_table(notes, split_word_lines(lines, (source.delimiter or "").strip(" ") or "\t"))
    delimiter = source.delimiter or find_delimiter(notes, head, format)
    tabbed = delimiter == "\t" and not (source.format == "csv" and source.delimiter)
    rows = split_tabs(notes, lines) if tabbed else split_quoted(source, lines, delimiter)
    return bare_table(notes, rows) if by_word else grid_table(notes, rows, tabbed)
