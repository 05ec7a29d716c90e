"""What an index holds, as texts come and go. One thread may use it at a time."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tinyct.errors import TinyctError
from tinyct.tasks.search.ids import Id
from tinyct.tasks.search.segment import Entries


class Store:
    """New entries wait in parts until they are needed whole. Removed ones stay, hidden, until `compacted`."""

    def __init__(self, entries: Entries, next_row: int) -> None:
        self.parts = [entries]
        self.size = len(entries)  # the removed included
        self.removed = np.empty(0, np.int64)  # their places
        self.next_row = next_row

    def __len__(self) -> int:
        return self.size - len(self.removed)

    def entries(self) -> Entries:
        parts = [part for part in self.parts if len(part)] or self.parts
        self.parts = parts if len(parts) == 1 else [Entries.join(parts)]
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

    def add(self, new: Entries, ids: Sequence[Id] | None, are_texts: bool) -> None:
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
