"""A table: its columns, known from the top rows, and a stream of all its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.tables.cells import MAX_CELL, Row, Unreadable, as_label, as_list, as_number, as_score, as_text
from tinyct.io.tables.names import GRADES, TEXT_ROLES, key
from tinyct.io.tables.source import Source, excerpt


@dataclass(eq=False)
class Column:
    index: int
    name: str | None  # None when there is no header
    role: str  # what its name means, such as "query" or "label"; "" if names.py does not know the name
    values: list[str]  # a sample: the start of each cell in the top rows, less empty cells and lists
    holds_lists: bool = False

    def __str__(self) -> str:
        if self.name:
            return f"{self.index + 1} {excerpt(self.name)}"
        return f"{self.index + 1} ({excerpt(self.values[0]) if self.values else 'empty'})"

    @property
    def key(self) -> str:
        return key(self.name or "")

    def mostly(self, test: Callable[[str], Any]) -> bool:
        """Return whether over half of the sampled values pass the test."""
        passing = [value for value in self.values if test(value)]
        return 2 * len(passing) > len(self.values)

    @property
    def holds_numbers(self) -> bool:
        """Return whether most values are numbers. True and false count as numbers."""
        return self.mostly(lambda value: as_score(value) is not None)

    @cached_property
    def holds_fractions(self) -> bool:
        return any((as_number(value) or 0) % 1 > 0 for value in self.values)

    @property
    def holds_classes(self) -> bool:
        """Return whether a few short values come over and over."""
        repeats = len(self.values) >= 2 * len(set(self.values)) + 2
        return repeats and self.mostly(lambda value: len(value) < 25)

    @property
    def is_text(self) -> bool:
        return self.role in TEXT_ROLES or not (self.role or self.holds_numbers or self.holds_classes)


@dataclass
class Table:
    source: Source  # its `format` is the one that is read
    columns: list[Column]  # none when there are no rows
    rows: Iterator[Row]
    selected: list[Column] = field(default_factory=list)  # the columns that --column names, in its order

    @property
    def has_header(self) -> bool:
        return self.columns[0].name is not None

    @property
    def is_nli(self) -> bool:
        """Return whether the columns are those of natural language inference, whose labels are classes."""
        keys = {column.key for column in self.columns}
        return {"premise", "hypothesis"} <= keys or {"sentence2", "goldlabel"} <= keys

    @cached_property
    def no_label_marks(self) -> set[str]:
        """Return the cells that mean no label: an empty one, those of --no-label, and SNLI's marks."""
        marks = {"", *map(as_label, self.source.no_label)}
        return marks | {"-", "-1"} if self.is_nli else marks

    def with_role(self, role: str) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    def find(self, flag: str, option: str = "--column") -> Column:
        """Find the column that a flag names or numbers."""
        named = [column for column in self.columns if column.name == flag]
        named = named or [column for column in self.columns if column.key and column.key == key(flag)]
        if len(named) == 1:
            return named[0]
        if flag.isdecimal() and len(flag) < 10 and 1 <= int(flag) <= len(self.columns):
            return self.columns[int(flag) - 1]
        raise self.ambiguous(f"there is {'more than one' if named else 'no'} column {excerpt(flag)}", option)

    def ambiguous(self, problem: str, option: str = "--column") -> TinyctError:
        shown = ", ".join(map(str, self.columns[:20])) + (", ..." if self.columns[20:] else "")
        return self.source.error(
            f"{problem}. The columns are {shown}: choose by name or number with {option}"
        )

    def cell(self, row: Row, column: Column) -> Any:
        """Return the cell's value as the file has it, or None if the row leaves it out."""
        if isinstance(row.cells, dict):
            return row.cells.get(column.name)
        return row.cells[column.index] if column.index < len(row.cells) else None

    def text(self, row: Row, column: Column) -> str:
        """Return the cell's text. A record may leave out a score or a label, but not a text."""
        is_optional = column.role in (*GRADES, "category")
        if isinstance(row.cells, dict) and column.name not in row.cells and not is_optional:
            raise self.source.error(f"there is no value for column {column}", row.line)
        if isinstance(row.cells, tuple) and len(row.cells) != len(self.columns):
            raise self.source.error(
                f"{len(row.cells)} cells, but another row has {len(self.columns)}", row.line
            )
        return self._text(row, column, self.cell(row, column))

    def texts(self, row: Row, columns: Sequence[Column]) -> tuple[str, ...]:
        """Return all the texts of cells that may each hold one text, a list of texts, or none."""
        texts = [self._text(row, c, value) for c in columns for value in as_list(self.cell(row, c))]
        return tuple(text for text in texts if text.strip())

    def label(self, row: Row, column: Column) -> str:
        """Return the cell's label, or "" if the cell means no label."""
        label = as_label(self.text(row, column).strip())
        return "" if label in self.no_label_marks else label

    def inputs(self, row: Row, columns: Sequence[Column]) -> tuple[str, ...]:
        """Return a text for each column. A BEIR document, known by its _id, is its title and its text."""
        texts = tuple(self.text(row, column) for column in columns)
        if len(texts) == 1 and columns[0].name == "text" and not self.selected:
            by_name = {column.name: column for column in self.columns}
            if "_id" in by_name and "title" in by_name:
                title = self.texts(row, [by_name["title"]])
                return (" ".join([*title, *texts]).strip(),)
        return texts

    def _text(self, row: Row, column: Column, value: Any) -> str:
        text = as_text(value)
        if text is None or isinstance(text, Unreadable):
            problem = text or "holds a list or an object, not a text"
            raise self.source.error(f"column {column} {problem}", row.line)
        if len(text) > MAX_CELL and self.source.format != "txt":
            raise self.source.error(f"a cell has over {MAX_CELL:,} characters", row.line)
        return text if self.source.format is None else text.strip()  # a Python string is taken as it is
