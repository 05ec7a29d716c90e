"""Labels: one spelling for each class, the marks for "no label", and likely slips."""

import re
import unicodedata
from collections.abc import Iterable

from tinyct.errors import warn
from tinyct.io.columns import TRUTH, number
from tinyct.io.source import excerpt

NO_LABEL = {"nan", "null", "n/a", "#n/a", "<na>", "\\n"}  # in any case; \N is a database's
NO_LABEL_SIGNS = {"-", "--", "\u2013", "\u2014", "?"}
NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def as_label(cell: str) -> str:
    """One spelling for what only a program tells apart: 1, 1.0 and 1.0E+00; true and TRUE; Unicode forms."""
    cell = unicodedata.normalize("NFKC", cell)
    if cell.lower() in TRUTH:
        return cell.lower()
    if re.fullmatch(r"[+-]?\d+(\.\d+|,\d\d?)([eE][+-]?\d\d?)?", cell):
        value = number(cell)
        if value is not None and value.is_integer():
            return str(int(value))
    return cell


def no_label_marks(labels: Iterable[str]) -> set[str]:
    """Which of a data set's labels say that a row has none. Among others of its kind, a mark is a class."""
    distinct = set(labels) - {""}
    marks = {label for label in distinct if label.lower() in NO_LABEL}
    classes = distinct - marks - NO_LABEL_SIGNS - {"NA", "None", "-1"}
    if all(any(map(str.isalnum, label)) for label in classes):  # not beside "+"
        marks |= NO_LABEL_SIGNS
    if not any(re.fullmatch("[A-Z]{2}", label) for label in classes):  # not beside "EU"
        marks.add("NA")
    if not any(label.istitle() for label in classes):  # not beside "Mild"
        marks.add("None")
    # The hub writes -1 for no label, but on a scale around 0 it is a class.
    if classes not in ({"0"}, {"1"}, {"+1"}, {"0", "1"}, {"0", "+1"}) and "-2" not in classes:
        marks.add("-1")
    return marks & distinct


def check_labels(name: str, labels: Iterable[str]) -> None:
    """Warn of a class that is more likely a slip."""
    distinct = sorted(set(labels) - {""})
    spellings: dict[str, str] = {}
    for label in distinct:
        other = spellings.setdefault(label.casefold().rstrip("."), label)
        if other != label:
            warn(f"{name}: the labels {excerpt(other)} and {excerpt(label)} are taken as two classes")
            return
    words = [label for label in distinct if not NUMBER.fullmatch(label)]
    if len(words) == 1 and len(distinct) > 2:
        warn(f"{name}: the label {excerpt(words[0])} is taken as a class, though the others are numbers")
