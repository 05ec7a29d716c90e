"""Settings by name, as `--set KEY=VALUE` gives them, checked against the types of dataclass fields."""

import dataclasses
import math
import numbers
import os
import typing
from collections.abc import Mapping
from typing import Any

from tinyct.errors import TinyctError

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def names(kind: Any) -> list[str]:
    return list(_fields(kind))


def _fields(kind: Any) -> dict[str, str]:
    """Each setting's field. That of `loss` is `loss_`, since a method has the name."""
    return {field.name.rstrip("_"): field.name for field in dataclasses.fields(kind) if field.init}


def values(holder: Any) -> dict[str, Any]:
    """The settings of an objective, or the defaults of its class."""
    return {name: getattr(holder, field, None) for name, field in _fields(holder).items()}


def take(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that are fields of `kind`, in the fields' types."""
    mine = {name: field for name, field in _fields(kind).items() if name in settings}
    hints = typing.get_type_hints(kind) if mine else {}
    return {field: convert(name, settings[name], hints[field]) for name, field in mine.items()}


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
    if hint is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    expected = {
        str: "a text",
        bool: "true or false",
        int: "a whole number",
        float: "a finite number",
        tuple: "a list",
    }
    if kind := expected.get(typing.get_origin(hint) or hint):
        raise TinyctError(f"{name} should be {kind}, not {value!r}")
    return value
