"""What an index holds: texts with their vectors, rows, ids and metadata, all in arrays that a file can map.

A text's position is its index in these arrays. Its row is the number that it got when it was added.
The two differ once removed texts have been dropped.
"""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.storage.json_config import parse_json
from tinyct.tasks.search.filters import Filter, Postings
from tinyct.tasks.search.hits import Hit, Id
from tinyct.tasks.search.string_array import StringArray


@dataclass(frozen=True)
class Segment:
    """They never change, so a search can go on with them while the index takes others."""

    vectors: np.ndarray  # (N, D)
    rows: np.ndarray  # (N,), rising
    texts: StringArray
    ids: StringArray  # as JSON; empty where the id is the row
    metadata: StringArray  # as JSON; empty where there is none
    postings: Postings

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        texts: StringArray,
        ids: Sequence[Id] | None = None,
        records: Sequence[dict[str, Any]] | None = None,
    ) -> "Segment":
        """With rows from 0."""
        blank = StringArray(np.empty(0, np.uint8), np.broadcast_to(np.int64(0), len(texts) + 1))
        return cls(
            vectors=vectors,
            rows=np.arange(len(texts), dtype=np.int64),
            texts=texts,
            ids=blank if ids is None else _packed_json(ids),
            metadata=blank if records is None else _packed_json(records),
            postings=Postings.of(records or []),
        )

    @classmethod
    def join(cls, parts: Sequence["Segment"]) -> "Segment":
        starts = np.cumsum([0, *map(len, parts)])
        terms = np.concatenate([part.postings.terms for part in parts])
        places = np.concatenate([start + part.postings.places for start, part in zip(starts, parts)])
        return cls(
            vectors=np.concatenate([part.vectors for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            texts=StringArray.join([part.texts for part in parts]),
            ids=StringArray.join([part.ids for part in parts]),
            metadata=StringArray.join([part.metadata for part in parts]),
            postings=Postings.sort(terms, places),
        )

    def select(self, kept: np.ndarray) -> "Segment":
        """Those where the mask (N,) is true."""
        terms, places = self.postings
        stays = kept[self._checked(places)]
        new_places = np.cumsum(kept, dtype=np.int64) - 1
        return Segment(
            vectors=self.vectors[kept],
            rows=self.rows[kept],
            texts=self.texts.select(kept),
            ids=self.ids.select(kept),
            metadata=self.metadata.select(kept),
            postings=Postings(terms[stays], new_places[places[stays]]),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def passing(self, wanted: Filter) -> np.ndarray:
        """(N,): whether each text has, for every key of the filter, one of its values."""
        passes = np.ones(len(self), bool)
        for terms in wanted:
            has_one = np.zeros(len(self), bool)
            for term in terms:
                has_one[self._checked(self.postings.having(term))] = True
            passes &= has_one
        return passes

    def id_at(self, place: int) -> Id:
        return _value_at(place, self.ids, int(self.rows[place]))

    def hit(self, place: int, score: float) -> Hit:
        """Its metadata is parsed anew, so the caller may change it."""
        metadata = _value_at(place, self.metadata, {})
        return Hit(int(self.rows[place]), score, self.texts[place], self.id_at(place), metadata)

    def _checked(self, places: np.ndarray) -> np.ndarray:
        """A file's postings are checked as they are used, so that it opens without reading them."""
        if len(places) and (places.min() < 0 or places.max() >= len(self)):
            raise TinyctError(f"{self.texts.name} is damaged: its metadata does not match its texts")
        return places


def _packed_json(values: Sequence[Any]) -> StringArray:
    return StringArray.pack("" if value == {} else json.dumps(value, ensure_ascii=False) for value in values)


def _value_at(place: int, packed: StringArray, default: Any) -> Any:
    text = packed[place]
    return parse_json(text, f"{packed.name} is damaged") if text else default


class Store:
    """New entries wait in parts until they are needed whole. Removed ones stay, hidden, until `compacted`."""

    def __init__(self, entries: Segment, next_row: int) -> None:
        self.parts = [entries]
        self.size = len(entries)  # the removed included
        self.removed = np.empty(0, np.int64)  # their places
        self.next_row = next_row

    def __len__(self) -> int:
        return self.size - len(self.removed)

    def entries(self) -> Segment:
        parts = [part for part in self.parts if len(part)] or self.parts
        self.parts = parts if len(parts) == 1 else [Segment.join(parts)]
        return self.parts[0]

    def present(self) -> np.ndarray:
        """For each of the entries, whether it has not been removed."""
        mask = np.ones(self.size, bool)
        mask[self.removed] = False
        return mask

    def compacted(self) -> "Store":
        """Another store, with no trace of what was removed."""
        entries = self.entries()
        return Store(entries.select(self.present()) if len(self.removed) else entries, self.next_row)

    def add(self, new: Segment, ids: Sequence[Id] | None, are_texts: bool) -> None:
        """A known id is replaced. Without `ids`, the rows are the ids, and they replace nothing."""
        place_of_id = self.place_of_id
        place_of_text = self.place_of_text
        if ids is None:
            ids = range(self.next_row, self.next_row + len(new))
            if taken := [row for row in ids if row in place_of_id]:
                raise TinyctError(f"row {taken[0]} cannot be a new text's id, since another has it: give ids")
        texts = list(new.texts)
        # A repeated text takes the same vector, so that its scores tie exactly. Pictures only share a name.
        known = [n for n, text in enumerate(texts) if text in place_of_text]
        if known and are_texts:
            new.vectors[known] = self.entries().vectors[[place_of_text[texts[n]] for n in known]]

        self.remove([id for id in ids if id in place_of_id])
        places = range(self.size, self.size + len(new))
        place_of_id.update(zip(ids, places))
        place_of_text.update(zip(texts, places))
        self.parts.append(dataclasses.replace(new, rows=self.next_row + new.rows))
        self.size += len(new)
        self.next_row += len(new)

    def remove(self, ids: Sequence[Id]) -> None:
        if unknown := [id for id in ids if id not in self.place_of_id]:
            raise TinyctError(f"no text has the id {unknown[0]!r:.60}, so nothing was removed")
        places = [self.place_of_id.pop(id) for id in set(ids)]
        self.removed = np.append(self.removed, np.array(places, np.int64))

    # A search needs neither of these, so they are made by the first change.

    @cached_property
    def place_of_id(self) -> dict[Id, int]:
        entries = self.entries()
        return {entries.id_at(place): place for place in range(len(entries))}

    @cached_property
    def place_of_text(self) -> dict[str, int]:
        return {text: place for place, text in enumerate(self.entries().texts)}
