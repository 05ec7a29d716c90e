"""Load rows of texts, with any labels or scores, as a data set that can be split and fingerprinted."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tinyct.data.holdout import choose_held_out
from tinyct.data.labels import check_labels
from tinyct.data.long_documents import load_documents
from tinyct.data.multiple_choice import read_choices
from tinyct.data.overlap import leaking
from tinyct.io.reader import ContrastiveRow, Source, examples_of, open_examples
from tinyct.io.tables.columns import SCHEMAS, choose_columns

MIN_TO_HOLD_OUT = 250  # labelled texts
MIN_PER_CLASS = 40  # on average: with fewer, each is worth more in training
MAX_HELD_OUT = 2000


class Example(NamedTuple):
    texts: tuple[str, ...]
    # A class's name, or a score. In a ContrastiveRow, it is how many texts after the first are positives.
    label: Any = None


@dataclass(frozen=True)
class RowDataset:
    examples: list[Any]  # each has `texts`
    rows: list[Any]  # the same, as they were read
    layouts: Sequence[str]  # the one schema that they are in
    stored_fingerprint: str = ""  # see migrations.py

    min_examples = 1

    @classmethod
    def read(cls, data: Any, layouts: Sequence[str], **read_options: Any) -> "RowDataset":
        if layouts == ("document",):
            documents = load_documents(data, **read_options)
            return cls(documents, documents, layouts)
        rows, layout = _load(Source(data, **read_options), layouts)
        text_count = len(rows[0]) - 1 if layout == "choice" else SCHEMAS[layout].texts
        return cls([_example(row, text_count) for row in rows], rows, (layout,))

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def fingerprint(self) -> str:
        return self.stored_fingerprint or fingerprint(self.rows)

    @property
    def documents(self) -> list[str]:
        """Return the texts that held-out queries also search: all but each row's first, or its only one."""
        return [text for example in self.examples for text in example.texts[1:] or example.texts]

    def inputs(self) -> Iterator[str]:
        return (text for example in self.examples for text in example.texts)

    def select(self, indices: Iterable[int]) -> "RowDataset":
        indices = list(indices)
        examples = [self.examples[n] for n in indices]
        return replace(self, examples=examples, rows=[self.rows[n] for n in indices])

    def without(self, held_out: Iterable[str]) -> "RowDataset":
        """Return the rows in which no text is held out, or overlaps one that is."""
        leaks = leaking(held_out, self.inputs())
        return self.select(n for n, example in enumerate(self.examples) if leaks.isdisjoint(example.texts))

    def split(self) -> "tuple[RowDataset, RowDataset] | None":
        """Return the rows to train on, and a fifth of each class to hold out; or None, if rows are few."""
        distinct = self.select({example: n for n, example in enumerate(self.examples)}.values())
        labels = [example.label for example in distinct.examples]
        if len(labels) < max(MIN_TO_HOLD_OUT, MIN_PER_CLASS * len(set(labels))):
            return None
        share = min(1 / 5, MAX_HELD_OUT / len(labels))
        quotas = {label: int(share * count) for label, count in Counter(labels).items()}
        held_out = distinct.select(choose_held_out([x.texts for x in distinct.examples], labels, quotas))
        return (self.without(held_out.inputs()), held_out) if held_out else None


def fingerprint(rows: Sequence[Any]) -> str:
    """Return a digest of the rows, by which a resumed run recognises its data."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps(row).encode())
    return f"{len(rows)} examples ({digest.hexdigest()[:12]})"


def load_examples(data: Any, layouts: Sequence[str] = ("text", "pair"), **read_options: Any) -> list[Any]:
    """Return tuples, all in one of the named schemas (see io/tables/columns.py), or multiple choice."""
    rows, _ = _load(Source(data, **read_options), layouts)
    return rows


def load_scored_pairs(data: Any, **read_options: Any) -> list[tuple[str, str, float]]:
    rows = load_examples(data, ("scored pair",), **read_options)
    return check_scores_differ(Source(data, **read_options), rows)


def check_scores_differ(source: Source, rows: list[Any]) -> list[Any]:
    if len({score for _, _, score in rows}) < 2:
        raise source.error("a correlation needs at least two pairs with different scores")
    return rows


def _load(source: Source, layouts: Sequence[str]) -> tuple[list[Any], str]:
    """Return the rows, and the name of their schema."""
    if "choice" in layouts:
        return read_choices(source), "choice"
    with open_examples(source, layouts) as table:
        schema, columns = choose_columns(table, layouts)
        rows = list(examples_of(table, schema, columns, whole="candidates" in layouts))
    if schema.fields[-1] == "label":
        check_labels(source.name, (row[-1] for row in rows))
    if isinstance(rows[0], ContrastiveRow):  # plain pairs, or plain triplets, come as tuples
        shapes = {(len(row.positives), len(row.negatives)) for row in rows}
        if (shapes == {(1, 0)} and "pair" in layouts) or (shapes == {(1, 1)} and "triplet" in layouts):
            rows = [(row.anchor, *row.positives, *row.negatives) for row in rows]
    return rows, next(name for name in SCHEMAS if SCHEMAS[name] == schema)


def _example(row: tuple[Any, ...], text_count: int) -> Example:
    if isinstance(row, ContrastiveRow):
        return Example((row.anchor, *row.positives, *row.negatives), len(row.positives))
    return Example(row[:text_count], *row[text_count:])
