"""Turn the flags `--where KEY=VALUE` and `--where 'KEY>=VALUE'` into the `where` of `Index.search`."""

import re
from collections.abc import Iterable
from typing import Any

from tinyct.errors import TinyctError
from tinyct.tasks.search.filters import number_or_text

CONDITION = re.compile(r"(.+?)(>=|<=|!=|=|>|<)(.*)", re.DOTALL)
OPERATORS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte", "!=": "$ne"}
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")  # 007 is only a text
DECIMAL = re.compile(rf"{INTEGER.pattern}(\.[0-9]+)?([eE][+-]?[0-9]{{1,2}})?")


def parse_where(flags: Iterable[str]) -> dict[str, Any]:
    allowed: dict[str, list[Any]] = {}
    compared: dict[str, dict[str, Any]] = {}
    for flag in flags:
        if not (found := CONDITION.fullmatch(flag)):
            raise TinyctError(f"--where takes KEY=VALUE, or one of > >= < <= != in place of =, not {flag!r}")
        key, sign, text = found[1].strip(), found[2], found[3].strip()
        if sign == "=":
            allowed.setdefault(key, []).extend(_typed_values(text))
        elif sign == "!=":
            compared.setdefault(key, {}).setdefault("$ne", []).extend(_typed_values(text))
        elif not text or OPERATORS[sign] in compared.setdefault(key, {}):
            raise TinyctError(f"--where {key}{sign} takes one value")
        else:
            compared[key][OPERATORS[sign]] = number_or_text(text)
    if both := allowed.keys() & compared.keys():
        raise TinyctError(f"--where gives {min(both)} both values and a comparison: give only one kind")
    return allowed | compared


def _typed_values(text: str) -> list[Any]:
    """Return a text with the values that it may spell, since a command line has no types.

    In a CSV file a value is text again, which data frames and spreadsheets write as 1999.0, True or TRUE.
    """
    if text.lower() in ("true", "false"):
        return [text.lower() == "true", text, text.lower(), text.title(), text.upper()]
    if INTEGER.fullmatch(text):
        return [int(text), text, f"{text}.0"]
    if DECIMAL.fullmatch(text):
        return [float(text), text]
    return [text]
