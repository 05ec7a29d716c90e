"""Metadata, and the inverted index by which a filter finds its texts without reading any of it.

A term is a key with one value, such as year = 1999. It is kept as a 64-bit hash, so that all terms fit
one sorted array, which a file can map. A lookup among a billion terms errs once in 2 * 10**10.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.storage.json_config import parse_json

Filter = list[list[int]]  # for each key, the terms of which a text must have one
COLLECTIONS = (list, tuple, set, frozenset, range, np.ndarray)  # of the values that a filter allows


class Postings(NamedTuple):
    """An inverted index as two arrays: the text at positions[n] has the term terms[n]."""

    terms: np.ndarray  # (P,), sorted
    positions: np.ndarray  # (P,)

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> "Postings":
        terms = []
        positions = []
        for position, record in enumerate(records):
            for key, value in record.items():
                for term in _terms(key, value):
                    terms.append(term)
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


def checked_filter(where: Any) -> Filter:
    """Return the Filter for a dict that gives the value, or the list of values, allowed for each key."""
    if where is None:
        return []
    if not isinstance(where, Mapping) or not all(isinstance(key, str) for key in where):
        raise TinyctError(f"where should be a dict whose keys are strings, not {where!r:.60}")
    clauses = []
    for key, given in where.items():
        name = f"where[{key!r:.40}]"
        values = _through_json(list(given) if isinstance(given, COLLECTIONS) else [given], name)
        if any(isinstance(value, dict | list) for value in values):
            raise TinyctError(f"{name} should be a value or a list of values, not {given!r:.60}")
        clauses.append([_term(key, value) for value in values])
    return clauses


def _terms(key: str, value: Any) -> Iterator[int]:
    """Yield a value's terms: one for each item of a list, and for a dict, with its keys joined by dots."""
    if isinstance(value, list):
        for item in value:
            yield from _terms(key, item)
    elif isinstance(value, dict):
        for inner, item in value.items():
            yield from _terms(f"{key}.{inner}", item)
    else:
        yield _term(key, value)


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
