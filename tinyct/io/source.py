"""Which file to read, and the flags that settle what the file itself leaves open."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from tinyct.errors import TinyctError

FORMATS = ("txt", "csv", "tsv", "jsonl", "json", "parquet", "xlsx")


@dataclass(frozen=True)
class Source:
    """Each field is the command-line flag of the same name; left out, it is worked out from the file."""

    path: str | os.PathLike[str]  # "-" is standard input
    column: Sequence[str] = ()  # names in any case, or numbers from 1
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    format: str | None = None
    sheet: str | None = None  # of a workbook

    def __post_init__(self) -> None:
        columns = [self.column] if isinstance(self.column, (str, int)) else self.column or ()
        object.__setattr__(self, "column", tuple(map(str, columns)))
        if self.delimiter in ("tab", "\\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n\0'):
            raise self.error(f"--delimiter takes one character or the word tab, not {self.delimiter!r}")
        if self.format not in (None, *FORMATS):
            raise self.error(f"--format takes one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, ValueError):
                raise self.error(f"--encoding {self.encoding!r} is not a known text encoding") from None

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else os.fspath(self.path)

    @property
    def extension(self) -> str:
        """In lower case, without the dot or a final .gz."""
        return os.path.splitext(self.name.lower().removesuffix(".gz"))[1][1:]

    def place(self, line: int) -> str:
        return f"row {line}" if self.format in ("json", "parquet", "xlsx") else f"line {line}"

    def where(self, line: int) -> str:
        return f"{self.name}, {self.place(line)}"

    def error(self, message: str, line: int | None = None) -> TinyctError:
        return TinyctError(f"{self.where(line) if line else self.name}: {message}")


def excerpt(text: str) -> str:
    """A value from a file, short and on one line, for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def counted(count: int, noun: str) -> str:
    """As "2 rows", from a noun with a place for the plural's s: "row{s}"."""
    return f"{count:,} " + noun.format(s="" if count == 1 else "s")
