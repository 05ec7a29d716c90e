"""Tokenise a corpus's lines, and mark on each token what the masking rules need to know of its text."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.text.chunking import SENTENCE_END
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.rewrite import Table

SENTENCE, DOCUMENT, DIALOGUE = 2, 3, 4  # values of `opens`: the unit of text that a line starts


class Line(NamedTuple):
    text: str
    opens: int = SENTENCE
    role: int = 0  # in a dialogue, which of two speakers
    phrases: Sequence[Sequence[Any]] = ()  # (start, end), in characters
    entities: Sequence[Sequence[Any]] = ()  # (start, end), or (start, end, name)


class Pair(NamedTuple):
    kind: str
    first: str
    second: str
    label: str = ""


TOKEN = np.dtype(
    [
        ("id", "<i4"),
        ("opens", "u1"),  # the largest unit that starts here: 0, WORD, SENTENCE, DOCUMENT or DIALOGUE
        ("kind", "u1"),  # of its first character
        ("role", "u1"),
        ("phrase", "u1"),  # outside any, BEGINS or INSIDE
        ("entity", "u1"),  # likewise
        ("name", "<u8"),  # on an entity's first token, the hash of its name
    ]
)
WORD = 1
BEGINS, INSIDE = 1, 2
KINDS = " .aAHh"  # space, punctuation, other letters and digits, capitals; Chinese, and where it has spaces
SPACE, PUNCTUATION, LETTER, CAPITAL, HAN, SPACED_HAN = range(6)

# Written in KINDS: capitalised words in a row.
CAPITALS = re.compile("(?<![aA])A[aA]*(?: A[aA]*)*")


def _kind_of(char: str) -> str:
    code = ord(char)
    if char.isspace():
        return KINDS[SPACE]
    if 0x3400 <= code <= 0x9FFF or 0xF900 <= code <= 0xFAFF or 0x20000 <= code <= 0x323AF:
        return KINDS[HAN]
    if char.isupper():
        return KINDS[CAPITAL]
    return KINDS[PUNCTUATION if unicodedata.category(char)[0] in "PS" else LETTER]


_kinds = Table(_kind_of)


def name_hash(name: str) -> int:
    """Return a 64-bit hash of an entity's name, ignoring case and reading underscores as spaces."""
    plain = " ".join(name.replace("_", " ").casefold().split())
    return int.from_bytes(hashlib.blake2b(plain.encode(errors="replace"), digest_size=8).digest(), "little")


def mark(lines: Sequence[Line], tokenizer: Tokenizer, find_entities: bool) -> np.ndarray:
    """Return the lines' TOKENs. With `find_entities`, each run of capitalised words is an entity."""
    text = " ".join(line.text for line in lines)
    shape = " ".join(_shape(line.text) for line in lines)
    ids, positions = tokenizer.locate(text)
    starts = np.array(positions, np.int64)
    numbers = {ord(kind): n for n, kind in enumerate(KINDS)}
    kinds = np.frombuffer(f" {shape} ".translate(numbers).encode(), np.uint8)
    before = kinds[starts]  # the kind of the character before each token
    here = kinds[starts + 1]  # and of its first
    in_letters = np.isin(before, (LETTER, CAPITAL)) & np.isin(here, (LETTER, CAPITAL))
    in_chinese_word = (before == SPACED_HAN) & (here == SPACED_HAN)
    in_character = np.diff(starts, prepend=-1) == 0

    tokens = np.zeros(len(ids), TOKEN)
    tokens["id"] = ids
    tokens["kind"] = here
    tokens["opens"] = np.where(in_letters | in_chinese_word | in_character, 0, WORD)

    def mark_starts(positions: Sequence[int], level: int | list[int]) -> None:
        levels = np.append(tokens["opens"], np.int64(0))  # the last line may have no tokens
        np.maximum.at(levels, starts.searchsorted(positions), level)
        tokens["opens"] = levels[:-1]

    def mark_span(field: str, start: int, end: int, name: str = "") -> None:
        run = tokens[slice(*starts.searchsorted((start, end)))]
        if len(run) and not run[field].any():  # of spans that overlap, the first stands
            run[field] = INSIDE
            run[field][0] = BEGINS
            if field == "entity":
                run["name"][0] = name_hash(name or text[start:end])

    offsets = np.cumsum([0, *(len(line.text) + 1 for line in lines)])[:-1].tolist()
    mark_starts([found.end() for found in SENTENCE_END.finditer(text)], SENTENCE)
    mark_starts(offsets, [line.opens for line in lines])
    line_numbers = np.searchsorted(offsets, starts, "right") - 1  # of each token
    tokens["role"] = np.array([line.role for line in lines])[line_numbers]
    sentences = set(starts[tokens["opens"] >= SENTENCE].tolist())
    for line, offset in zip(lines, offsets):
        for field, spans in ("phrase", line.phrases), ("entity", line.entities):
            for start, end, *name in spans:
                mark_span(field, offset + start, offset + end, *name)
        if not find_entities:
            continue
        for found in CAPITALS.finditer(shape, offset, offset + len(line.text)):
            # A sentence's first word has a capital anyway, and so has "I".
            if " " in found[0] or (found.start() not in sentences and len(found[0]) > 1):
                mark_span("entity", *found.span())
    return tokens


def unmarked(lines: Sequence[Line], tokenizer: Tokenizer) -> np.ndarray:
    """Return the lines' TOKENs with only ids and line starts, several times faster than `mark`."""
    found = [tokenizer.encode_without_special_tokens(line.text) for line in lines]
    *starts, count = itertools.accumulate(map(len, found), initial=0)
    tokens = np.zeros(count + 1, TOKEN)  # the last line may have none
    tokens["id"][:-1] = np.fromiter(itertools.chain(*found), np.int32, count)
    np.maximum.at(tokens["opens"], starts, [line.opens for line in lines])
    return tokens[:-1]


def has_spaced_chinese(text: str) -> bool:
    return "h" in _shape(text)


def _shape(text: str) -> str:
    """Return each character's kind. Chinese with a space every few characters is already cut into words."""
    shape = text.translate(_kinds)
    return shape.replace("H", "h") if 8 * shape.count("H H") >= shape.count("H") else shape
