"""What the commands share: loading a model, sparing an existing output, and printing a result."""

import json
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.atomic import check_writable, is_vacant
from tinyct.models.encoder import Encoder

COMPUTING = ("device", "threads", "precision")


def load(model: str, flags: dict[str, Any]) -> Any:
    """Passes on the flags about computing."""
    computing = {key: value for key, value in flags.items() if key in COMPUTING}
    return Encoder.load(model, **computing, progress=sys.stderr.isatty())


def reading(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that `load` leaves."""
    return {key: value for key, value in flags.items() if key not in COMPUTING}


def pairs(flag: str, given: Iterable[str]) -> dict[str, str]:
    if wrong := [text for text in given if "=" not in text]:
        raise TinyctError(f"{flag} takes KEY=VALUE, not {wrong[0]!r}")
    return dict(text.split("=", 1) for text in given)


def check_out(out: str, overwrite: bool, folder: bool = False) -> None:
    check_writable(out, folder=folder)
    path = os.path.expanduser(out)
    if not overwrite and (os.path.getsize(path) if os.path.isfile(path) else not is_vacant(path)):
        raise TinyctError(f"{out} exists: give --overwrite to replace it")


def fields(result: dict[str, Any]) -> list[str]:
    return [
        f"{key}: {f'{value:.4g}' if isinstance(value, float) else value}" for key, value in result.items()
    ]


def report(as_json: bool, result: Any, lines: list[str] | None = None) -> None:
    lines = [json.dumps(result)] if as_json else fields(result) if lines is None else lines
    for line in lines:
        print(printable(line))


def printable(text: str, keep: str = "") -> str:
    """A user's text stays text: it cannot steer the terminal, or break the line unless that is kept."""
    encoding = sys.stdout.encoding or "utf-8"
    plain = re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: found[0] if found[0] in keep else " ", text
    )
    return plain.encode(encoding, "backslashreplace").decode(encoding)
