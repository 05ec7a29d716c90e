"""The data to read, with the read options that settle what the data itself leaves ambiguous."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tinyct.errors import TinyctError

FORMATS = ("txt", "csv", "tsv", "jsonl", "json", "parquet", "xlsx")
EXTENSIONS = {"tab": "tsv", "ndjson": "jsonl", "xlsm": "xlsx"}
CHOICE_LABELS = ("index", "letter", "text")
FILE_FLAGS = ("header", "delimiter", "encoding", "format", "sheet", "quotes")
FLAGS = ("column", *FILE_FLAGS, "no_label", "choice_label")


@dataclass(frozen=True)
class Source:
    """A path or a list, and its read options: each field from `column` to `choice_label` is a flag."""

    path: Any  # a file; "-" for standard input; or a list of rows
    column: Sequence[str] = ()  # names in any case, or numbers from 1
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    format: str | None = None
    sheet: str | None = None
    quotes: bool | None = None
    no_label: Sequence[str] = ()
    choice_label: str | None = None
    inherited: bool = False  # the flags were given for another file, so one that cannot apply is no error
    skipped: dict[str, list[int]] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("column", "no_label"):
            given = getattr(self, name)
            values = [given] if isinstance(given, str | int) else given or ()
            object.__setattr__(self, name, tuple(map(str, values)))
        if self.delimiter in ("tab", "\\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n\0'):
            raise self.error(f"--delimiter takes one character or the word tab, not {self.delimiter!r}")
        for flag, value, choices in (
            ("format", self.format, FORMATS),
            ("choice-label", self.choice_label, CHOICE_LABELS),
        ):
            if value not in (None, *choices):
                raise self.error(f"--{flag} takes one of {', '.join(choices)}, not {value!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise self.error(f"--encoding {self.encoding!r} is not a known text encoding") from None
        given = [flag for flag in FILE_FLAGS if getattr(self, flag) is not None]
        if given and not is_file(self.path) and not self.inherited:
            raise TinyctError(f"{given[0]} says how to read a file, and the data is no file")

    @property
    def name(self) -> str:
        if not is_file(self.path):
            return "the data"
        return "standard input" if self.path == "-" else os.fspath(self.path)

    @property
    def extension(self) -> str:
        """Return the extension in lower case, without the dot or a final .gz."""
        if is_file(self.path) and parquet_shards(self.path):
            return "parquet"
        extension = os.path.splitext(self.name.lower().removesuffix(".gz"))[1][1:]
        return EXTENSIONS.get(extension, extension)

    def position(self, line: int) -> str:
        if not is_file(self.path):
            return f"example {line - 1}"
        return f"row {line}" if self.format in ("json", "parquet", "xlsx") else f"line {line}"

    def where(self, line: int) -> str:
        return f"{self.name}, {self.position(line)}"

    def error(self, message: str, line: int | None = None) -> TinyctError:
        return TinyctError(f"{self.where(line) if line else self.name}: {message}")

    def skip(self, kind: str, line: int) -> None:
        """Count a skipped row. `kind` has a placeholder for the plural's s, as in "blank line{s}"."""
        count, first_line = self.skipped.get(kind, (0, line))
        self.skipped[kind] = [count + 1, first_line]


def is_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_folder(data: Any) -> bool:
    return is_file(data) and os.path.isdir(os.path.expanduser(data))


def parquet_shards(path: Any) -> list[Path]:
    """Return the Parquet files of a folder, shorter names first, so that part.2 is before part.10."""
    folder = Path(os.path.expanduser(path))
    files = [file for file in folder.glob("*.parquet") if not file.name.startswith(".")]
    return sorted(files, key=lambda file: (len(file.name), file.name))


def check_list(data: Any, items: str = "rows") -> Iterable[Any]:
    """Return `data` if it is iterable, but refuse a mapping or a data frame: it would yield its names."""
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping) or hasattr(data, "columns"):
        raise TinyctError(f"the data should be a path or a list of {items}, not {type(data).__name__}")
    return data


def excerpt(text: str) -> str:
    """Quote a value from a file, short and on one line, for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def pluralize(count: int, noun: str) -> str:
    """Return "2 rows" for 2 and "row{s}"."""
    return f"{count:,} " + noun.format(s="" if count == 1 else "s")
