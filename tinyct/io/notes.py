"""What the reader tells the user about a file: what it guessed, and what it skipped.

The rule for guesses. A flag or a known name settles a column, a header or a meaning, and columns without
a header keep their documented order. Anything else that the reader picks is a guess, and a file's guesses
make one warning, with the flags that settle them. A column whose name says that it is something else is
never picked, and a choice between equals is an error.
"""

from collections import Counter

from tinyct.errors import warn
from tinyct.io.source import Source, counted


class Notes:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.guesses: list[str] = []
        self.skipped = Counter[str]()
        self.first_skipped: dict[str, int] = {}

    def guess(self, what: str, flag: str, when: str = "wrong") -> None:
        self.guesses.append(f"{what} (if {when}, pass {flag})")

    def skip(self, kind: str, line: int, count: int = 1) -> None:
        """`kind` has a place for the plural's s, as in "blank line{s}"."""
        self.skipped[kind] += count
        self.first_skipped.setdefault(kind, line)

    def report_guesses(self) -> None:
        guesses = self.guesses
        self.guesses = []
        if guesses:
            warn(f"{self.source.name}: {'; '.join(guesses)}")

    def report(self) -> None:
        """After the last row."""
        self.report_guesses()
        for kind, count in self.skipped.items():
            first = self.source.place(self.first_skipped[kind])
            warn(f"{self.source.name}: skipped {counted(count, kind)}, the first at {first}")
        self.skipped.clear()
