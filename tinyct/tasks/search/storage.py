"""What an index holds: texts with their vectors, rows, ids and metadata, all in arrays that a file can map.

A text's position is its index in these arrays. Its row is the number that it got when it was added.
The two differ once removed texts have been dropped. Each of the N texts has one passage or more, and each of
the P passages has a vector.
"""

import dataclasses
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.storage.json_config import parse_json
from tinyct.tasks.search.binary import Bits, VectorFile
from tinyct.tasks.search.bm25 import BM25, terms_of
from tinyct.tasks.search.filters import Condition, Postings, values_by_key

Id = int | str
WHOLE = 0, 2**62, 0  # the span of a passage that is all of its text


def checked_ids(given: Any) -> list[Id]:
    """Return one id or several as a list of Python's own ints and strings."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    ids: list[Id] = []
    for id in given if is_several else [given]:
        if isinstance(id, bool) or not isinstance(id, str | Integral):
            raise TinyctError(f"an id should be a string or a whole number, not {id!r:.60}")
        ids.append(str(id) if isinstance(id, str) else int(id))
    return ids


def new_ids(given: Any, count: int) -> list[Id]:
    """Return the ids for `count` new texts, checking that each has one and that no two are equal."""
    if isinstance(given, set | frozenset):
        raise TinyctError("ids should be in the order of their texts, and a set has no order")
    ids = checked_ids(given)
    if len(ids) != count:
        raise TinyctError(f"each text needs one id, but there are {len(ids):,} for {count:,}")
    if repeated := [id for id, times in Counter(ids).items() if times > 1]:
        raise TinyctError(f"the id {repeated[0]!r:.60} is given to more than one text")
    return ids


class HitTuple(NamedTuple):
    row: int  # counts the texts in the order of adding, from 0
    score: float
    text: str


class Hit(HitTuple):
    """A search result. It unpacks and compares as (row, score, text), and has three more attributes."""

    id: Id
    metadata: dict[str, Any]
    passage: str  # the part of the text that matched

    def __new__(
        cls,
        row: int,
        score: float,
        text: str,
        id: Id | None = None,
        metadata: dict[str, Any] | None = None,
        passage: str | None = None,
    ) -> "Hit":
        hit = super().__new__(cls, row, score, text)
        hit.id = row if id is None else id
        hit.metadata = {} if metadata is None else metadata
        hit.passage = text if passage is None else passage
        return hit

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"id": self.id, "metadata": self.metadata, "passage": self.passage}

    def _replace(self, **changes: Any) -> "Hit":  # type: ignore[override]
        return Hit(**self._asdict() | changes)

    def __repr__(self) -> str:
        """Show the passage in place of a text that has several."""
        hidden = "passage" if self.passage == self.text else "text"
        fields = (f"{name}={value!r}" for name, value in self._asdict().items() if name != hidden)
        return f"Hit({', '.join(fields)})"


@dataclass(frozen=True)
class StringArray:
    data: np.ndarray  # the UTF-8 of them all, end to end
    offsets: np.ndarray  # (N + 1,)
    name: str = "the file"  # where the texts came from, for messages

    @classmethod
    def pack(cls, texts: Iterable[str]) -> "StringArray":
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        lengths = np.fromiter(map(len, encoded), np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets_of(lengths))

    @classmethod
    def join(cls, parts: Sequence["StringArray"]) -> "StringArray":
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(np.concatenate([part.data for part in parts]), offsets_of(lengths))

    def select(self, kept: np.ndarray) -> "StringArray":
        """Return the texts where the mask (N,) is true."""
        lengths = np.diff(self.offsets)
        return StringArray(self.data[np.repeat(kept, lengths)], offsets_of(lengths[kept]))

    def is_valid(self) -> bool:
        offsets = self.offsets
        if self.data.dtype != np.uint8 or self.data.ndim != 1:
            return False
        if offsets.dtype != np.int64 or offsets.ndim != 1 or not len(offsets):
            return False
        in_order = bool((offsets[:-1] <= offsets[1:]).all())
        return in_order and offsets[0] == 0 and offsets[-1] == len(self.data)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: int) -> str:
        encoded = self.data[self.offsets[position] : self.offsets[position + 1]].tobytes()
        try:
            return encoded.decode(errors="surrogatepass")
        except UnicodeDecodeError as error:
            raise TinyctError(f"{self.name} is damaged: a text is not UTF-8") from error

    def __iter__(self) -> Iterator[str]:
        return (self[position] for position in range(len(self)))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)


@dataclass(frozen=True)
class Segment:
    """A block of indexed texts. It never changes, so a search can use it while the index takes more."""

    vectors: np.ndarray  # (P, D)
    rows: np.ndarray  # (N,), rising
    texts: StringArray
    ids: StringArray  # as JSON; empty where the id is the row
    metadata: StringArray  # as JSON; empty where there is none
    postings: Postings
    first_passages: np.ndarray  # (N + 1,): a text's passages run from its entry here to the next one
    spans: np.ndarray  # (P, 3): a passage's start and end in its text; and its line in a file, or else 0
    vector_file: VectorFile | None = None  # of a saved binary index, to rescore from

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        texts: StringArray,
        ids: Sequence[Id] | None = None,
        records: Sequence[dict[str, Any]] | None = None,
        passages: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> "Segment":
        """Return a segment whose rows count from 0. By default, each text is one passage."""
        first_passages, spans = passages or whole_passages(len(texts))
        blank = StringArray(np.empty(0, np.uint8), np.broadcast_to(np.int64(0), len(texts) + 1))
        return cls(
            vectors=vectors,
            rows=np.arange(len(texts), dtype=np.int64),
            texts=texts,
            ids=blank if ids is None else _packed_json(ids),
            metadata=blank if records is None else _packed_json(records),
            postings=Postings.of(records or []),
            first_passages=first_passages,
            spans=spans,
        )

    @classmethod
    def join(cls, segments: Sequence["Segment"]) -> "Segment":
        starts = np.cumsum([0, *map(len, segments)])
        terms = np.concatenate([part.postings.terms for part in segments])
        positions = np.concatenate([start + part.postings.positions for start, part in zip(starts, segments)])
        return cls(
            vectors=np.concatenate([part.vectors for part in segments]),
            rows=np.concatenate([part.rows for part in segments]),
            texts=StringArray.join([part.texts for part in segments]),
            ids=StringArray.join([part.ids for part in segments]),
            metadata=StringArray.join([part.metadata for part in segments]),
            postings=Postings.sort(terms, positions),
            first_passages=offsets_of(np.concatenate([np.diff(part.first_passages) for part in segments])),
            spans=np.concatenate([part.spans for part in segments]),
        )

    def select(self, kept: np.ndarray) -> "Segment":
        """Return a segment of the texts where the mask (N,) is true."""
        terms, positions = self.postings
        stays = kept[self._checked(positions)]
        new_positions = np.cumsum(kept, dtype=np.int64) - 1
        kept_passages = self.for_passages(kept)
        return Segment(
            vectors=self.vectors[kept_passages],
            rows=self.rows[kept],
            texts=self.texts.select(kept),
            ids=self.ids.select(kept),
            metadata=self.metadata.select(kept),
            postings=Postings(terms[stays], new_positions[positions[stays]]),
            first_passages=offsets_of(np.diff(self.first_passages)[kept]),
            spans=self.spans[kept_passages],
        )

    def __len__(self) -> int:
        return len(self.rows)

    def for_passages(self, values: np.ndarray) -> np.ndarray:
        """Repeat each text's value (N,) for each of its passages, (P,)."""
        return values if len(self.vectors) == len(self) else np.repeat(values, np.diff(self.first_passages))

    def position_of(self, passages: Any) -> Any:
        """Return the position of each passage's text."""
        return self.first_passages.searchsorted(passages, side="right") - 1

    def passage(self, number: int) -> str:
        start, end, _ = self.spans[number].tolist()
        return self.texts[self.position_of(number)][start:end]

    def passages(self) -> Iterator[str]:
        for text, first, stop in zip(self.texts, self.first_passages, self.first_passages[1:]):
            yield from (text[start:end] for start, end, _ in self.spans[first:stop].tolist())

    def are_files(self) -> np.ndarray:
        """Return (N,): whether each text is a file of the folder that the index follows."""
        return self.spans[self.first_passages[:-1], 2] > 0

    # These are computed when they are first needed. A saved index comes with the first two.

    @cached_property
    def bm25(self) -> BM25:
        return BM25.of(map(terms_of, self.passages()))

    @cached_property
    def bits(self) -> Bits:
        return Bits.of(self.vectors)

    @cached_property
    def _values(self) -> dict[str, dict[Any, list[int]]]:
        return values_by_key(_value_at(position, self.metadata, {}) for position in range(len(self)))

    def filter_mask(self, condition: Condition) -> np.ndarray:
        """Return (P,): whether each passage's text meets the condition."""
        meets = np.zeros(len(self), bool)
        if condition.terms is not None:
            for term in condition.terms:
                meets[self._checked(self.postings.lookup(term))] = True
        else:
            values = self._values.get(condition.key, {})
            meets[[n for value, positions in values.items() if condition.test(value) for n in positions]] = (
                True
            )
            meets[[n for value in condition.excluded for n in values.get(value, ())]] = False
        meets = self.for_passages(meets)
        if condition.key == "line":  # of a file, each passage has its own
            lines = self.spans[:, 2]
            meets |= np.isin(
                lines, [n for n in np.unique(lines).tolist() if n and condition.test((False, n))]
            )
        return meets

    def id_at(self, position: int) -> Id:
        return _value_at(position, self.ids, int(self.rows[position]))

    def hit(self, passage: int, score: float) -> Hit:
        """Return the Hit for a passage. Its metadata is parsed anew, so the caller may change it."""
        position = int(self.position_of(passage))
        start, end, line = self.spans[passage].tolist()
        text = self.texts[position]
        metadata = _value_at(position, self.metadata, {}) | ({"line": line} if line else {})
        return Hit(int(self.rows[position]), score, text, self.id_at(position), metadata, text[start:end])

    def _checked(self, positions: np.ndarray) -> np.ndarray:
        """Check positions from the postings as they are used, so a file opens without reading them."""
        if len(positions) and (positions.min() < 0 or positions.max() >= len(self)):
            raise TinyctError(f"{self.texts.name} is damaged: its metadata does not match its texts")
        return positions


def whole_passages(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `first_passages` and `spans` for texts that are one passage each."""
    return np.arange(count + 1, dtype=np.int64), np.broadcast_to(np.array(WHOLE, np.int64), (count, 3))


def _packed_json(values: Sequence[Any]) -> StringArray:
    return StringArray.pack("" if value == {} else json.dumps(value, ensure_ascii=False) for value in values)


def _value_at(position: int, packed: StringArray, default: Any) -> Any:
    text = packed[position]
    return parse_json(text, f"{packed.name} is damaged") if text else default


class Store:
    """An index's segments, which are merged on demand. Removed texts stay, hidden, until `compacted`."""

    def __init__(self, segment: Segment, next_row: int) -> None:
        self.segments = [segment]
        self.size = len(segment)  # the removed included
        self.passage_count = len(segment.vectors)
        self.removed = np.empty(0, np.int64)  # their positions
        self.next_row = next_row

    def __len__(self) -> int:
        return self.size - len(self.removed)

    def entries(self) -> Segment:
        """Merge the segments into one, and return it."""
        segments = [segment for segment in self.segments if len(segment)] or self.segments
        self.segments = segments if len(segments) == 1 else [Segment.join(segments)]
        return self.segments[0]

    def live_mask(self) -> np.ndarray:
        """Return (N,): whether the text at each position is still there, and has not been removed."""
        mask = np.ones(self.size, bool)
        mask[self.removed] = False
        return mask

    def compacted(self) -> "Store":
        """Return a new store, with no trace of what was removed."""
        segment = self.entries()
        return Store(segment.select(self.live_mask()) if len(self.removed) else segment, self.next_row)

    def add(self, new: Segment, ids: Sequence[Id] | None, are_texts: bool) -> None:
        """Append a segment. A known id is replaced. Without `ids`, the rows are the ids, and must be new."""
        position_of_id = self.position_of_id
        number_of_passage = self.number_of_passage
        if ids is None:
            ids = range(self.next_row, self.next_row + len(new))
            if taken := [row for row in ids if row in position_of_id]:
                raise TinyctError(f"row {taken[0]} cannot be a new text's id, since another has it: give ids")
        passages = list(new.passages())
        if are_texts:  # pictures only share a name
            known, vectors = self.known_vectors(passages)
            new.vectors[known] = vectors  # so that a repeated passage's scores tie exactly

        self.remove([id for id in ids if id in position_of_id])
        positions = range(self.size, self.size + len(new))
        position_of_id.update(zip(ids, positions))
        number_of_passage.update(zip(passages, itertools.count(self.passage_count)))
        self.passage_count += len(passages)
        self.segments.append(dataclasses.replace(new, rows=self.next_row + new.rows))
        self.size += len(new)
        self.next_row += len(new)

    def known_vectors(self, passages: list[str]) -> tuple[list[int], np.ndarray]:
        """Return which of these passages are here already, and their vectors."""
        known = [n for n, passage in enumerate(passages) if passage in self.number_of_passage]
        segment = self.entries() if known else self.segments[0]
        return known, segment.vectors[[self.number_of_passage[passages[n]] for n in known]]

    def files(self) -> dict[str, str]:
        """Return the text of each file of the followed folder, by its path."""
        segment = self.entries()
        positions = np.flatnonzero(segment.are_files() & self.live_mask()).tolist()
        return {str(segment.id_at(position)): segment.texts[position] for position in positions}

    def remove(self, ids: Sequence[Id]) -> None:
        if unknown := [id for id in ids if id not in self.position_of_id]:
            raise TinyctError(f"no text has the id {unknown[0]!r:.60}, so nothing was removed")
        positions = [self.position_of_id.pop(id) for id in set(ids)]
        self.removed = np.append(self.removed, np.array(positions, np.int64))

    # A search needs neither of these, so they are made by the first change.

    @cached_property
    def position_of_id(self) -> dict[Id, int]:
        segment = self.entries()
        return {segment.id_at(position): position for position in range(len(segment))}

    @cached_property
    def number_of_passage(self) -> dict[str, int]:
        return {passage: number for number, passage in enumerate(self.entries().passages())}
