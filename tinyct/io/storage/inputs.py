"""No command writes over its own input. A command names its inputs here, and every save asks first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.pictures import SUFFIXES

STDIN = 0
Inputs = dict[tuple[int, int], Path | int]  # by device and inode, which every spelling and link shares
_inputs: ContextVar[Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def sparing(*inputs: Any) -> Iterator[None]:
    """Within this block, no save replaces these files. What is not a path, such as a list, is passed over."""
    found = dict(_inputs.get() or {})
    for given in inputs:
        for file in _files(given):
            with suppress(OSError, ValueError):  # the reader says what is wrong with it
                found[_identity(file)] = file
    token = _inputs.set(found)
    try:
        yield
    finally:
        _inputs.reset(token)


def check_spared(place: str | os.PathLike[str]) -> None:
    inputs = _inputs.get()
    if not inputs:
        return
    with suppress(OSError):  # one of the two is absent
        file = inputs.get(_identity(Path(os.path.expanduser(place))))
        if file is not None and _identity(file) in inputs:  # a deleted input's inode may be in use again
            name = "standard input" if file == STDIN else file
            raise TinyctError(f"cannot write {place}: it would replace this command's own input, {name}")


def _identity(file: Path | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino


def _files(given: Any) -> Iterator[Path | int]:
    if not isinstance(given, str | os.PathLike):
        return
    path = os.path.expanduser(given)
    if given == "-":
        yield STDIN
    elif os.path.isdir(path):
        yield from _data_in(Path(path))
    else:
        yield Path(path)


def _data_in(folder: Path) -> Iterator[Path]:
    """A folder's pictures, and its files in BEIR's layout. Anything else there may be an earlier output."""
    for pattern in ("corpus.jsonl*", "queries.jsonl*", "qrels/*"):
        yield from folder.glob(pattern)
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if os.path.realpath(parent) in seen:  # a link may lead back up
            folders.clear()
        seen.add(os.path.realpath(parent))
        yield from (Path(parent, name) for name in files if Path(name).suffix.lower() in SUFFIXES)
