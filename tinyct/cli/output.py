"""What the commands share: loading a model, protecting an existing output, and printing a result."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tinyct.errors import TinyctError
from tinyct.io.storage.atomic import check_writable, is_vacant
from tinyct.models.encoder import Encoder

LOAD_FLAGS = ("device", "threads", "precision", "truncate_dim")
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def load(model: str, flags: dict[str, Any]) -> Any:
    return Encoder.load(model, **load_options(flags))


def load_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords for `Encoder.load` that are among a command's flags."""
    given = {key: value for key, value in flags.items() if key in LOAD_FLAGS}
    return given | {"progress": sys.stderr.isatty()}


def read_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that `load` does not use. Most say how to read a file."""
    return {key: value for key, value in flags.items() if key not in LOAD_FLAGS}


def key_values(flag: str, given: Iterable[str]) -> dict[str, str]:
    if wrong := [text for text in given if "=" not in text]:
        raise TinyctError(f"{flag} takes KEY=VALUE, not {wrong[0]!r}")
    return dict(text.split("=", 1) for text in given)


def check_out(out: str, overwrite: bool, folder: bool = False) -> None:
    check_writable(out, folder=folder)
    path = os.path.expanduser(out)
    holds_something = os.path.getsize(path) > 0 if os.path.isfile(path) else not is_vacant(path)
    if holds_something and not overwrite:
        raise TinyctError(f"{out} exists: give --overwrite to replace it")


def fields(result: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in result.items():
        lines.append(f"{key}: {value:.4g}" if isinstance(value, float) else f"{key}: {value}")
    return lines


def report(as_json: bool, result: Any, lines: list[str] | None = None) -> None:
    if as_json:
        lines = [json.dumps(result)]
    elif lines is None:
        lines = fields(result)
    print_lines(lines)


def print_lines(lines: Iterable[str]) -> None:
    write_out("".join(printable(line) + "\n" for line in lines))


def write_out(text: str) -> None:
    """Write to standard output and flush, so that a failure shows at once. All output comes here."""
    if sys.stdout is None:
        raise TinyctError("cannot write to standard output: it is closed")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise TinyctError(f"cannot write to standard output: {error.strerror}") from error


def discard(stream: TextIO) -> None:
    """Point a broken stream at the null device, or Python would flush it again at exit and complain."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def printable(text: str, keep: str = "") -> str:
    """Replace the control characters, except those in `keep`, so that text cannot steer the terminal."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    plain = CONTROL.sub(lambda found: found[0] if found[0] in keep else " ", text)
    return plain.encode(encoding, "backslashreplace").decode(encoding)
