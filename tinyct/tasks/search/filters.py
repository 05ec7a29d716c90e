"""Metadata, and the inverted index by which a filter finds its texts without reading any of it.

A term is a key with one value, such as year = 1999. It is kept as a 64-bit hash, so that all terms fit
one sorted array, which a file can map. A lookup among a billion terms errs once in 2 * 10**10.
A hash has no order, so a comparison such as year >= 1990 does read the metadata, once.
"""

import hashlib
import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.storage.json_config import parse_json

COLLECTIONS = (list, tuple, set, frozenset, range, np.ndarray)  # of the values that a filter allows
COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
NUMBER = re.compile(r"[+-]?([0-9]{1,100}\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
Typed = tuple[bool, Any]  # whether a value is a boolean, and the value; for Python alone, True equals 1


class Condition(NamedTuple):
    """Under `key`, a text must have a value that passes `test`, and none that is `excluded`."""

    key: str
    test: Callable[[Typed], bool]
    terms: list[int] | None = None  # of all the values that pass, if those are few enough to be listed
    excluded: frozenset[Typed] = frozenset()


class Postings(NamedTuple):
    """An inverted index as two arrays: the text at positions[n] has the term terms[n]."""

    terms: np.ndarray  # (P,), sorted
    positions: np.ndarray  # (P,)

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> "Postings":
        terms = []
        positions = []
        for position, record in enumerate(records):
            for key, value in _flattened(record):
                terms.append(_term(key, value))
                positions.append(position)
        return cls.sort(np.array(terms, np.int64), np.array(positions, np.int64))

    @classmethod
    def sort(cls, terms: np.ndarray, positions: np.ndarray) -> "Postings":
        order = np.argsort(terms, kind="stable")
        return cls(terms[order], positions[order])

    def is_valid(self) -> bool:
        terms, positions = self
        are_int64 = terms.dtype == positions.dtype == np.int64
        return are_int64 and terms.ndim == 1 and terms.shape == positions.shape

    def lookup(self, term: int) -> np.ndarray:
        """Return the positions of the texts that have this term."""
        start = np.searchsorted(self.terms, term, side="left")
        stop = np.searchsorted(self.terms, term, side="right")
        return self.positions[start:stop]


def checked_records(metadata: Any, count: int) -> list[dict[str, Any]]:
    """Return a dict of metadata for each of `count` texts, as it will come back from JSON."""
    is_several = isinstance(metadata, Iterable) and not isinstance(metadata, Mapping | str)
    records = [_checked_record(record) for record in (metadata if is_several else [metadata])]
    if len(records) != count:
        raise TinyctError(
            f"each text needs one dict of metadata, but there are {len(records):,} for {count:,}"
        )
    return records


def _checked_record(record: Any) -> dict[str, Any]:
    if record is None:
        return {}
    if not isinstance(record, Mapping) or not all(isinstance(key, str) for key in record):
        raise TinyctError(f"a text's metadata should be a dict whose keys are strings, not {record!r:.60}")
    return {key: _through_json(value, f"the metadata under {key!r:.40}") for key, value in record.items()}


def checked_filter(where: Any) -> list[Condition]:
    """Return the conditions of a dict that gives each key a value, several values, or a dict of operators."""
    if where is None:
        return []
    if not isinstance(where, Mapping) or not all(isinstance(key, str) for key in where):
        raise TinyctError(f"where should be a dict whose keys are strings, not {where!r:.60}")
    return [_condition(key, given, f"where[{key!r:.40}]") for key, given in where.items()]


def _condition(key: str, given: Any, name: str) -> Condition:
    if isinstance(given, range):  # it may be far too long to list
        return Condition(
            key, lambda typed: _is_number(typed[1]) and typed[1] % 1 == 0 and int(typed[1]) in given
        )
    if not isinstance(given, Mapping):
        values = _listed(given, name)
        return Condition(key, values.__contains__, [_term(key, value) for _, value in values])
    if not given or given.keys() - {*COMPARISONS, "$ne"}:
        raise TinyctError(
            f"{name} should be a value or a list of values, or have the keys $gt, $gte, $lt, $lte or $ne, "
            f"not {given!r:.60}"
        )
    excluded = _listed(given.get("$ne", []), name)
    bounds = [(COMPARISONS[sign], _through_json(given[sign], name)) for sign in given if sign != "$ne"]
    if not all(_is_number(bound) or isinstance(bound, str) for _, bound in bounds):
        raise TinyctError(f"{name} can be compared with a number or a string, not {given!r:.60}")

    def test(typed: Typed) -> bool:
        return typed not in excluded and all(_compares(typed[1], *each) for each in bounds)

    return Condition(key, test, excluded=excluded)


def _compares(value: Any, compare: Callable[[Any, Any], bool], bound: Any) -> bool:
    """A string is compared with strings. A number is compared with numbers, and strings that spell one."""
    if isinstance(bound, str):
        return isinstance(value, str) and compare(value, bound)
    if isinstance(value, str):
        value = number_or_text(value)
    return _is_number(value) and compare(value, bound)


def number_or_text(text: str) -> int | float | str:
    """Return the number that a text spells, or else the text."""
    if not NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _listed(given: Any, name: str) -> frozenset[Typed]:
    if isinstance(given, range):
        raise TinyctError(f"{name} takes no range in $ne")
    values = _through_json(list(given) if isinstance(given, COLLECTIONS) else [given], name)
    if any(isinstance(value, dict | list) for value in values):
        raise TinyctError(f"{name} should be a value or a list of values, not {given!r:.60}")
    return frozenset((isinstance(value, bool), value) for value in values)


def values_by_key(records: Iterable[dict[str, Any]]) -> dict[str, dict[Typed, list[int]]]:
    """Return for each key its values, each with the positions of the texts that have it."""
    values: dict[str, dict[Typed, list[int]]] = {}
    for position, record in enumerate(records):
        for key, value in _flattened(record):
            values.setdefault(key, {}).setdefault((isinstance(value, bool), value), []).append(position)
    return values


def _flattened(value: Any, key: str | None = None) -> Iterator[tuple[Any, Any]]:
    """Yield keys with single values: one for each item of a list. Nested keys are joined by dots."""
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item, key)
    elif isinstance(value, dict):
        for inner, item in value.items():
            yield from _flattened(item, inner if key is None else f"{key}.{inner}")
    else:
        yield key, value


def _term(key: str, value: Any) -> int:
    """Hash a key and a value. Saved indexes hold these numbers, so this rule is part of their format."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # 1999.0 is 1999
    digest = hashlib.blake2b(json.dumps([key, value]).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _through_json(value: Any, name: str) -> Any:
    try:
        text = json.dumps(value, allow_nan=False, default=_from_numpy)
    except (TypeError, ValueError, RecursionError) as error:
        raise TinyctError(f"{name} is not JSON: {error}") from None
    return parse_json(text, name)


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
