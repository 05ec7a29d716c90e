"""The texts of an index with their vectors, rows, ids and metadata, all in arrays that a file can map.

A text's place is its position in these arrays. Its row is the number that it got when it was added.
The two differ once removed texts have been dropped.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.storage.jsontext import parse_json
from tinyct.tasks.search.filters import Filter, Postings
from tinyct.tasks.search.hits import Hit
from tinyct.tasks.search.ids import Id
from tinyct.tasks.search.string_array import PackedTexts


@dataclass(frozen=True)
class Entries:
    """They never change, so a search can go on with them while the index takes others."""

    vectors: np.ndarray  # (N, D)
    rows: np.ndarray  # (N,), rising
    texts: PackedTexts
    ids: PackedTexts  # as JSON; empty where the id is the row
    metadata: PackedTexts  # as JSON; empty where there is none
    postings: Postings

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        texts: PackedTexts,
        ids: Sequence[Id] | None = None,
        records: Sequence[dict[str, Any]] | None = None,
    ) -> "Entries":
        """With rows from 0."""
        blank = PackedTexts(np.empty(0, np.uint8), np.broadcast_to(np.int64(0), len(texts) + 1))
        return cls(
            vectors=vectors,
            rows=np.arange(len(texts), dtype=np.int64),
            texts=texts,
            ids=blank if ids is None else _packed_json(ids),
            metadata=blank if records is None else _packed_json(records),
            postings=Postings.of(records or []),
        )

    @classmethod
    def join(cls, parts: Sequence["Entries"]) -> "Entries":
        starts = np.cumsum([0, *map(len, parts)])
        terms = np.concatenate([part.postings.terms for part in parts])
        places = np.concatenate([start + part.postings.places for start, part in zip(starts, parts)])
        return cls(
            vectors=np.concatenate([part.vectors for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            texts=PackedTexts.join([part.texts for part in parts]),
            ids=PackedTexts.join([part.ids for part in parts]),
            metadata=PackedTexts.join([part.metadata for part in parts]),
            postings=Postings.sort(terms, places),
        )

    def select(self, kept: np.ndarray) -> "Entries":
        """Those where the mask (N,) is true."""
        terms, places = self.postings
        stays = kept[self._checked(places)]
        new_places = np.cumsum(kept, dtype=np.int64) - 1
        return Entries(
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


def _packed_json(values: Sequence[Any]) -> PackedTexts:
    return PackedTexts.pack("" if value == {} else json.dumps(value, ensure_ascii=False) for value in values)


def _value_at(place: int, packed: PackedTexts, default: Any) -> Any:
    text = packed[place]
    return parse_json(text, f"{packed.name} is damaged") if text else default
