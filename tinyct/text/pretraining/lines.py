"""What a corpus is made of, whatever its file's format: lines of text, and labelled pairs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

SENTENCE, DOCUMENT, DIALOGUE = 2, 3, 4  # values of `opens`: the unit of text that a line starts


class Line(NamedTuple):
    text: str
    opens: int = SENTENCE
    role: int = 0  # in a dialogue, which of two speakers
    phrases: Sequence[Sequence[Any]] = ()  # (start, end), in characters
    entities: Sequence[Sequence[Any]] = ()  # (start, end), or (start, end, name)


class Pair(NamedTuple):
    kind: str
    first: str
    second: str
    label: str = ""
