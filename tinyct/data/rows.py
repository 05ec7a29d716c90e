"""Texts, pairs and labels, from a file or from a list of rows."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError, warn
from tinyct.io.candidates import NOT_ALL_POSITIVES, Candidates
from tinyct.io.cells import LISTS, listed
from tinyct.io.choices import listed_choices, read_choices
from tinyct.io.columns import Column
from tinyct.io.documents import LongExample, listed_documents, read_documents
from tinyct.io.labels import check_labels, no_label_marks
from tinyct.io.layouts import PAIR, TRIPLET, LabelledRow, Layout, narrowest_first
from tinyct.io.notes import Notes
from tinyct.io.reader import Source, examples_of, read_examples, skip_unlabelled
from tinyct.io.records import table_of_records
from tinyct.io.table import Table

LEAST_TO_HOLD_OUT = 250  # labelled texts
LEAST_IN_A_CLASS = 40  # on average: with fewer, each is worth more in training
MOST_HELD_OUT = 2000


class Example(NamedTuple):
    """A row of the user's data."""

    texts: tuple[str, ...]
    # A class's name, or a score. Of candidates, it is how many texts after the first are positives.
    label: Any = None


class RowDataset:
    def __init__(self, data: Any, layouts: Sequence[str], reading: dict[str, Any], contrasted: bool) -> None:
        """If the examples are `contrasted` with each other, they must not all be the same."""
        rows: list[Any]
        self.examples: list[Any]
        if layouts == ("document",):
            rows = self.examples = load_documents(data, **reading)
        else:
            rows = load_examples(data, layouts, **reading)
            self.examples = [_example(row) for row in rows]
        if not rows or (contrasted and all(row == rows[0] for row in rows)):
            raise TinyctError("training needs at least two different examples, to be each other's negatives")
        self.fingerprint = fingerprint(rows)

    def inputs(self) -> Iterator[str]:
        return (text for example in self.examples for text in example.texts)

    def hold_out(self) -> list[tuple[Any, ...]] | None:
        """Of labelled texts, a fifth of each class, if that leaves plenty. They are no longer trained on."""
        texts_of: dict[str, list[tuple[str, ...]]] = {}
        for texts, label in dict.fromkeys(self.examples):
            texts_of.setdefault(label, []).append(texts)
        count = sum(map(len, texts_of.values()))
        if count < LEAST_TO_HOLD_OUT or count < LEAST_IN_A_CLASS * len(texts_of):
            return None
        share = min(1 / 5, MOST_HELD_OUT / count)
        rng = np.random.default_rng(0)
        held = [
            (*own[n], label)
            for label, own in texts_of.items()
            for n in rng.permutation(len(own))[: int(share * len(own))]
        ]
        leaving = {row[:-1] for row in held}  # with every copy
        self.examples = [example for example in self.examples if example.texts not in leaving]
        self.fingerprint += f" less {len(held)}"
        return held or None


def fingerprint(rows: Sequence[Any]) -> str:
    """By which a resumed run knows its data again."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps(row).encode())
    return f"{len(rows)} examples ({digest.hexdigest()[:12]})"


def _example(row: tuple[Any, ...]) -> Example:
    if isinstance(row, Candidates):
        return Example((row.anchor, *row.positives, *row.negatives), len(row.positives))
    return Example(row[:-1], row[-1]) if isinstance(row, LabelledRow) else Example(row)


def is_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def load_examples(
    data: Any, layouts: Sequence[str] = ("text", "pair"), **reading: Any
) -> list[tuple[Any, ...]]:
    """Tuples, all in one of the named layouts (see io.layouts), or else choices.

    They are Candidates only if they cannot be all pairs or all triplets.
    """
    if "choice" in layouts and is_file(data):
        return list(map(LabelledRow, read_choices(Source(data, **reading))))
    if "choice" in layouts:
        return list(map(LabelledRow, listed_choices(_rows(data, reading))))
    if is_file(data):
        name = Source(data).name
        examples = list(read_examples(Source(data, **reading), layouts))
    else:
        name = "the data"
        examples = _from_python(data, layouts, reading)
    if all(layout.startswith("labelled") for layout in layouts):
        check_labels(name, (example[-1] for example in examples))
    return _simplest(examples, layouts)


def _simplest(examples: list[Any], layouts: Sequence[str]) -> list[tuple[Any, ...]]:
    if not examples or not isinstance(examples[0], Candidates):
        return examples
    shapes = {(len(row.positives), len(row.negatives)) for row in examples}
    for name, shape in ("pair", (1, 0)), ("triplet", (1, 1)):
        if name in layouts and shapes == {shape}:
            return [(row.anchor, *row.positives, *row.negatives) for row in examples]
    return examples


def load_documents(data: Any, **reading: Any) -> list[LongExample]:
    """Long texts that all have a label, or all an answer."""
    if is_file(data):
        name = Source(data).name
        found = list(read_documents(Source(data, **reading)))
    else:
        name = "the data"
        found = list(listed_documents(_rows(data, reading)))
    if len({example.label is None for example in found}) != 1:
        raise TinyctError(f"{name}: there should be examples, all with a label or all with an answer")
    if no_label_marks(example.label or "" for example in found):
        kept = skip_unlabelled(name, [(example, example.label) for example in found])
        if not kept:
            raise TinyctError(f"{name}: no row has a label")
        found = list(listed_documents(example for example, _ in kept))
    check_labels(name, (example.label or "" for example in found))
    return found


def load_scored_pairs(data: Any, **reading: Any) -> list[tuple[str, str, float]]:
    rows = load_examples(data, ("scored pair",), **reading)
    if len({score for _, _, score in rows}) < 2:
        where = f"{Source(data).name}: " if is_file(data) else ""
        raise TinyctError(f"{where}a correlation needs at least two pairs with different scores")
    return rows


def _from_python(data: Any, layouts: Sequence[str], reading: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """Dicts are read as a file's records are; tuples are in the order of a layout."""
    rows = listed_rows(data, reading)
    if rows and all(isinstance(row, Mapping) for row in rows):
        with table_of_dicts(rows, reading) as table:
            return list(examples_of(table, layouts))
    rows = [(row,) if isinstance(row, str) else row for row in _rows(rows, reading)]
    allowed = narrowest_first(layouts)
    has_lists = any(isinstance(cell, LISTS) for row in rows if isinstance(row, tuple) for cell in row)
    if "candidates" in layouts or (has_lists and {PAIR, TRIPLET} & set(allowed)):
        examples = _listed_candidates(rows, layouts)
    else:
        examples = _listed(rows, allowed)
    if all(layout.startswith("labelled") for layout in layouts):
        return skip_unlabelled("the data", examples)
    return examples


def listed_rows(data: Any, reading: Mapping[str, Any]) -> list[Any]:
    """Of the flags for reading, only `column` can apply: to dicts."""
    return _rows(data, {flag: value for flag, value in reading.items() if flag != "column"})


@contextmanager
def table_of_dicts(rows: list[Mapping[Any, Any]], reading: Mapping[str, Any]) -> Iterator[Table]:
    notes = Notes(Source("the data", reading.get("column") or (), format="json"))
    yield table_of_records(notes, [{str(name): value for name, value in row.items()} for row in rows])
    notes.report()


def _listed(rows: list[Any], layouts: list[Layout]) -> list[tuple[Any, ...]]:
    allowed = layouts
    examples = []
    for n, row in enumerate(rows):
        fitting = [layout for layout in allowed if _fits(row, layout)]
        if not fitting:
            need = ", or ".join(layout.need.replace("one column of", "a") for layout in allowed)
            like = ", like those before it" if len(allowed) < len(layouts) else ""
            raise TinyctError(f"example {n} should be {need}{like}, not {row!r:.60}")
        layout = fitting[0]
        allowed = [layout]
        texts = row[: layout.texts]
        rest = row[layout.texts :]
        if all(text.strip() for text in texts):
            try:
                examples.append(layout.parse([*texts, *(str(value).strip() for value in rest)]))
            except ValueError as error:
                raise TinyctError(f"example {n}: {error}") from None
    _count_skipped(len(rows) - len(examples), len(rows))
    return examples


def _listed_candidates(rows: list[Any], layouts: Sequence[str]) -> list[tuple[Any, ...]]:
    """A row is an anchor, a positive or a list of them, and perhaps a negative or a list of them."""
    found = [_candidates(n, row) for n, row in enumerate(rows)]
    negatives = [text for row in found for text in row.negatives]
    are_words = len(set(negatives)) > 1 and not any(" " in text for text in negatives)
    if are_words and Column(2, None, negatives).is_few_classes():
        warn(f"the third texts are taken as negatives, but look like labels. {NOT_ALL_POSITIVES}")
    complete = [row for row in found if row.anchor.strip() and row.positives]
    if "candidates" in layouts:
        _count_skipped(len(rows) - len(complete), len(rows))
        return list(complete)
    if "triplet" in layouts and (negatives or "pair" not in layouts):
        layout = TRIPLET
        complete = [row for row in complete if row.negatives]
    else:
        layout = PAIR
        if negatives:
            warn("this takes pairs, so the negatives are not used")
    _count_skipped(len(rows) - len(complete), len(rows))
    return [example for row in complete for example in row.as_layout(layout)]


def _candidates(n: int, row: Any) -> Candidates:
    if isinstance(row, tuple) and len(row) in (2, 3):
        positives = listed(row[1])
        negatives = listed(row[2]) if len(row) == 3 else []
        if all(isinstance(text, str) for text in (row[0], *positives, *negatives)):
            return Candidates(
                row[0], tuple(filter(str.strip, positives)), tuple(filter(str.strip, negatives))
            )
    problem = f"example {n} should be {PAIR.need}, or {TRIPLET.need}, not {row!r:.60}"
    is_graded = isinstance(row, tuple) and len(row) == 3 and isinstance(row[2], Number)
    raise TinyctError(f"{problem}. {NOT_ALL_POSITIVES}" if is_graded else problem)


def _count_skipped(skipped: int, total: int) -> None:
    if skipped:
        warn(f"skipped {skipped:,} of {total:,} examples with an empty text")


def _fits(row: Any, layout: Layout) -> bool:
    if not isinstance(row, tuple) or len(row) != len(layout.roles):
        return False
    texts = row[: layout.texts]
    rest = row[layout.texts :]
    # A missing value in a data frame is NaN, which differs from itself.
    values = all(isinstance(x, str | Number | np.bool_) and x == x for x in rest)
    return values and all(isinstance(text, str) for text in texts)


def given_flags(reading: Mapping[str, Any]) -> list[str]:
    return [flag for flag, value in reading.items() if value not in (None, ())]


def check_listed(data: Any, items: str) -> Iterable[Any]:
    """Iterating over a mapping or a data frame would give its column names."""
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping) or hasattr(data, "columns"):
        raise TinyctError(f"the data should be a path or a list of {items}, not {type(data).__name__}")
    return data


def _rows(data: Any, reading: Mapping[str, Any]) -> list[Any]:
    if flags := given_flags(reading):
        raise TinyctError(f"{flags[0]} says how to read a file, and the data is no file")
    rows = check_listed(data, "rows")
    whole = str, bytes, Mapping, tuple
    return [tuple(row) if isinstance(row, Iterable) and not isinstance(row, whole) else row for row in rows]
