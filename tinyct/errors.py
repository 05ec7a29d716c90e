"""How tinyct tells a user that something is wrong: one error, one warning."""

import importlib
import warnings
from numbers import Integral
from types import ModuleType


class TinyctError(ValueError):
    """A mistake that the user can put right. The message is one line and names the cause."""


class TinyctWarning(UserWarning):
    """The work goes on, but the user should know: a text was cut, a row skipped, a kernel not loaded."""


def warn(message: str) -> None:
    warnings.warn(message, TinyctWarning, stacklevel=3)


def check_count(name: str, value: int, least: int) -> int:
    if not isinstance(value, (int, Integral)) or value < least:
        raise TinyctError(f"{name} should be a whole number of at least {least}, not {value!r}")
    return int(value)


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TinyctError(
            f'{purpose} needs {module}: pip install ".[{extra}]" in the tinyct folder'
        ) from error
