"""What a search finds."""

from typing import Any, NamedTuple

from tinyct.tasks.search.ids import Id


class Scored(NamedTuple):
    row: int  # counts the texts in the order of adding, from 0
    score: float
    text: str


class Hit(Scored):
    """It unpacks, indexes and compares as (row, score, text). Its id and metadata come beside those."""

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
