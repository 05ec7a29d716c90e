"""How tinyct tells a user that something is wrong: one error, one warning."""

import importlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from types import ModuleType

MUTED = ContextVar("muted", default=False)
# Control characters, line separators, and the marks that reverse the direction of text.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class TinyctError(ValueError):
    """A mistake that the user can put right. The message is one line and names the cause."""

    def __str__(self) -> str:
        return escaped(super().__str__())


class TinyctWarning(UserWarning):
    """The work goes on, but the user should know: a text was cut, a row skipped, a kernel not loaded."""

    def __str__(self) -> str:
        return escaped(super().__str__())


def escaped(message: str) -> str:
    """Escape control characters, so that text from a file cannot steer the terminal or break the line."""
    return CONTROL_CHARACTERS.sub(lambda found: found[0].encode("unicode_escape").decode(), message)


def warn(message: str) -> None:
    if not MUTED.get():
        warnings.warn(message, TinyctWarning, stacklevel=3)


@contextmanager
def muted(when: bool = True) -> Iterator[None]:
    """Drop this thread's own warnings. `warnings.catch_warnings` would change every thread's filters."""
    token = MUTED.set(when or MUTED.get())
    try:
        yield
    finally:
        MUTED.reset(token)


def check_count(name: str, value: int, least: int, most: int | None = None) -> int:
    if not isinstance(value, (int, Integral)) or value < least:
        raise TinyctError(f"{name} should be a whole number of at least {least}, not {value!r}")
    if most is not None and value > most:
        raise TinyctError(f"{name} should be at most {most:,}, not {value}")
    return int(value)


def require(module: str, packages: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which packages to install for it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TinyctError(f"{purpose} needs {module}: pip install {packages}") from error
