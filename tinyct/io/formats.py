"""Which format a file of text is in, and which delimiter it uses, from its name and its first lines."""

import re
from collections import Counter
from contextlib import suppress

from tinyct.io.header import is_name, named_row
from tinyct.io.notes import Notes
from tinyct.io.rows import MAX_COLUMNS, BadQuotes, Row, is_blank, split_plain, split_quoted
from tinyct.io.source import FORMATS, Source

EXTENSIONS = {name: name for name in FORMATS} | {"tab": "tsv", "ndjson": "jsonl"}
DELIMITERS = "\t;,|"  # a comma loses a tie with a semicolon: sentences and decimals are full of commas
LONG_LINE = 100_000  # characters: too long to be worth trying each delimiter on


def find_format(notes: Notes, head: list[str], min_columns: int, by_word: bool = False) -> str:
    """The flag decides, or else the extension. Without either, JSON is known by how it opens."""
    source = notes.source
    stated = source.format or EXTENSIONS.get(source.extension)
    opening = "".join(line[:1000] for line in head)
    if stated in ("json", "jsonl") or (stated is None and re.match(r'\s*(\[\s*)?\{\s*"', opening)):
        return "json" if _is_one_array(head, stated) else "jsonl"
    if by_word:
        return "csv" if stated == "csv" else "tsv"
    if source.format or stated not in (None, "txt"):
        return str(stated)
    return _text_or_table(notes, _short(head), min_columns, is_txt=stated == "txt")


def _is_one_array(head: list[str], stated: str | None) -> bool:
    """Each of the two kinds of JSON is often given the other's extension."""
    lines = [line for line in head if not line.isspace()]
    if not lines or not re.match(r"\s*\[", lines[0]):
        return False
    if re.match(r"\s*\[\s*(\{|$)", lines[0]):  # no line of JSON Lines opens so
        return True
    is_whole_line = lines[0].rstrip().endswith("]")
    return stated == "json" and (len(lines) == 1 or not is_whole_line)


def _text_or_table(notes: Notes, head: list[str], min_columns: int, is_txt: bool) -> str:
    """A .txt file is a table only on request; a pipe, also when it has a header."""
    source = notes.source
    lines = [line.strip(" \n") for line in head if line.strip()]
    rows = _try_split(source, head, _best_delimiter(source, head, "\t"))
    top, names = named_row(source, rows)
    header = rows[top].cells if names and all(map(is_name, rows[top].cells)) else []
    tabbed = bool(lines) and all("\t" in line for line in lines)
    wanted = max(min_columns, len(source.column))
    requested = bool(source.column) or min_columns > 1
    is_txt_table = is_txt and requested and (bool(header) or tabbed)
    is_piped_table = not is_txt and (requested or len(header) > 1)
    if is_txt_table or is_piped_table or source.delimiter:
        return "tsv" if tabbed else "csv"
    if lines and wanted > 1:
        raise source.error(
            f"this needs {wanted} columns, but a .txt file holds one text a line; "
            "if it is a table, pass --format csv or tsv"
        )
    if tabbed and not is_txt:
        raise source.error("every line holds a tab: pass --format tsv for a table, or --format txt for texts")
    if source.header is None and (len(header) > 1 or (header and not is_txt and top == 0)):
        notes.guess(f"line {rows[top].line} is read as a text", "--column", when="it is a header")
    return "txt"


def find_delimiter(notes: Notes, head: list[str], format: str) -> str:
    """A .csv file may use any. A .tsv file uses tabs, unless its header shows otherwise."""
    source = notes.source
    head = _short(head)
    delimiter = _best_delimiter(source, head, "," if format == "csv" else "\t")
    if format == "csv" or delimiter == "\t":
        return delimiter
    rows = _try_split(source, head, delimiter)
    if named_row(source, rows)[1]:
        return delimiter
    widths = {len(row.cells) for row in rows}
    if len(rows) > 1 and len(widths) == 1 and not any("\t" in line for line in head):
        notes.guess("it has no tabs, so it is read as one column", f"--delimiter {delimiter!r}")
    return "\t"


def _best_delimiter(source: Source, head: list[str], usual: str) -> str:
    """The one that shows the most known names in a header, and then the most rows of one width."""

    def merit(delimiter: str) -> tuple[int, float, bool]:
        rows = _try_split(source, head, delimiter)
        top, names = named_row(source, rows)
        widths = Counter(len(row.cells) for row in rows[top:])
        if not widths:
            return 0, 0, delimiter == usual
        width = len(rows[top].cells) if names else widths.most_common(1)[0][0]
        share = widths[width] / widths.total()
        if delimiter == "\t" and min(widths) > 1:  # a tab in every row is no accident, however many
            share = max(share, 0.9)
        if width > 1 and (names or share > 0.5):
            return names, share, True
        if names and not any(other in rows[top].text for other in DELIMITERS):  # a header of one column
            return names, share, delimiter == usual
        return 0, 0, delimiter == usual

    return max(DELIMITERS, key=merit)


def _short(head: list[str]) -> list[str]:
    return [line for line in head if len(line) < LONG_LINE] or [line[:LONG_LINE] for line in head]


def _try_split(source: Source, head: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(BadQuotes):  # a wrong delimiter, or `head` ends within a cell
        rows.extend(split_plain(head, "\t") if delimiter == "\t" else split_quoted(source, head, delimiter))
    return [row for row in rows if not is_blank(row) and len(row.cells) <= MAX_COLUMNS]
