"""Warn of a class that looks like a typo or a missing value. Only the user can say that it is one."""

import re
from collections.abc import Iterable

from tinyct.errors import warn
from tinyct.io.tables.cells import as_number
from tinyct.io.tables.source import excerpt

LIKE_NO_LABEL = re.compile(r"nan|null|none|na|#?n/a|<na>|\\n|--?|[\u2013\u2014?]", re.IGNORECASE)


def check_labels(name: str, labels: Iterable[str]) -> None:
    distinct = sorted(set(labels) - {""})
    spellings: dict[str, str] = {}
    for label in distinct:
        other = spellings.setdefault(label.casefold().rstrip("."), label)
        if other != label:
            return warn(f"{name}: the labels {excerpt(other)} and {excerpt(label)} are taken as two classes")
    marks = [label for label in distinct if LIKE_NO_LABEL.fullmatch(label)]
    if "-1" in distinct and not set(distinct) <= {"-1", "0", "1", "+1"} and "-2" not in distinct:
        marks.append("-1")
    words = [label for label in distinct if as_number(label) is None]
    if marks:
        warn(f"{name}: {excerpt(marks[0])} is a class; if it means no label, pass --no-label={marks[0]}")
    elif len(words) == 1 and len(distinct) > 2:
        warn(f"{name}: the label {excerpt(words[0])} is taken as a class, though the others are numbers")
