"""Settings by name, as `--set KEY=VALUE` gives them, checked against the types of dataclass fields."""

import dataclasses
import math
import numbers
import typing
from collections.abc import Mapping
from typing import Any

from tinyct.errors import TinyctError

TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.init]


def take(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that are fields of `kind`, in the fields' types."""
    mine = [name for name in names(kind) if name in settings]
    hints = typing.get_type_hints(kind) if mine else {}
    return {name: convert(name, settings[name], hints[name]) for name in mine}


def convert(name: str, value: Any, hint: Any) -> Any:
    options = typing.get_args(hint)
    if type(None) in options:
        return None if value in (None, "none") else convert(name, value, options[0])
    if typing.get_origin(hint) is tuple and isinstance(value, str | list | tuple):
        parts = (
            [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value
        )
        return tuple(convert(name, part, options[0]) for part in parts)
    if hint is bool and str(value).lower() in TRUTH:
        return TRUTH[str(value).lower()]
    if hint in (int, float) and isinstance(value, str | (numbers.Integral if hint is int else numbers.Real)):
        try:
            if math.isfinite(number := hint(value)):
                return number
        except ValueError:
            pass
    expected = {bool: "true or false", int: "a whole number", float: "a finite number", tuple: "a list"}
    if kind := expected.get(typing.get_origin(hint) or hint):
        raise TinyctError(f"{name} should be {kind}, not {value!r}")
    return value
