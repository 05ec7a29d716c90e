"""The ids by which an index knows its texts: strings or whole numbers. 7 and "7" are two ids."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from tinyct.errors import TinyctError

Id = int | str


def checked_ids(given: Any) -> list[Id]:
    """From one id or several, as Python's own types."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    ids: list[Id] = []
    for id in given if is_several else [given]:
        if isinstance(id, bool) or not isinstance(id, str | Integral):
            raise TinyctError(f"an id should be a string or a whole number, not {id!r:.60}")
        ids.append(str(id) if isinstance(id, str) else int(id))
    return ids


def new_ids(given: Any, count: int) -> list[Id]:
    """A different one for each of `count` texts."""
    if isinstance(given, set | frozenset):
        raise TinyctError("ids should be in the order of their texts, and a set has no order")
    ids = checked_ids(given)
    if len(ids) != count:
        raise TinyctError(f"each text needs one id, but there are {len(ids):,} for {count:,}")
    if repeated := [id for id, times in Counter(ids).items() if times > 1]:
        raise TinyctError(f"the id {repeated[0]!r:.60} is given to more than one text")
    return ids
