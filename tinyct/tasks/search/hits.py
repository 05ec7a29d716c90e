"""What a search finds, and the ids by which an index knows its texts. 7 and "7" are two ids."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

from tinyct.errors import TinyctError

Id = int | str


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
    """A search result. It unpacks and compares as (row, score, text), and has an id and metadata too."""

    id: Id
    metadata: dict[str, Any]

    def __new__(
        cls, row: int, score: float, text: str, id: Id | None = None, metadata: dict[str, Any] | None = None
    ) -> "Hit":
        hit = super().__new__(cls, row, score, text)
        hit.id = row if id is None else id
        hit.metadata = {} if metadata is None else metadata
        return hit

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"id": self.id, "metadata": self.metadata}

    def _replace(self, **changes: Any) -> "Hit":  # type: ignore[override]
        return Hit(**self._asdict() | changes)

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in self._asdict().items())
        return f"Hit({', '.join(fields)})"
