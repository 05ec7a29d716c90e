"""Saving so that nothing is lost: after a kill or a full disk, a path holds all of the old or all of the new.

A folder cannot be renamed over one that holds files, so it is saved from within:

    out/.tinyct-staging-3fa9/    written here; ignored by readers
    out/.tinyct-committed/       one rename, and the save has happened; readers look here first
    out/                         the files then move into place one by one

One process at a time may save to a folder.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from tinyct.errors import TinyctError

STAGING = ".tinyct-staging-"
COMMITTED = ".tinyct-committed"


@contextmanager
def write_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` when the block ends without an exception."""
    target = Path(os.path.realpath(os.path.expanduser(path)))  # write through a link, not over it
    with _writing(path):
        if target.exists() and not target.is_file():
            raise TinyctError(f"cannot write {path}: it is a folder or a device, not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = _staging_in(target.parent)
        try:
            with open(staging, "xb") as file:
                yield file
            _sync(staging)
            staging.replace(target)
            _sync(target.parent)
        finally:
            staging.unlink(missing_ok=True)


@contextmanager
def write_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder whose files all join `path`, or none do. Other files in `path` stay."""
    target = Path(path).expanduser()
    with _writing(path):
        is_new = not target.exists()
        if not is_new and not target.is_dir():
            raise TinyctError(f"cannot write the folder {path}: a file has that name")
        target.mkdir(parents=True, exist_ok=True)
        _move_into_place(target)  # the last save may have been killed half way
        for dead in target.glob(STAGING + "*"):
            shutil.rmtree(dead, ignore_errors=True)  # leaves files: those belong to write_file
        staging = _staging_in(target)
        try:
            staging.mkdir()
            yield staging
            for entry in staging.rglob("*"):
                place = target / entry.relative_to(staging)
                if place.exists() and place.is_dir() != entry.is_dir():
                    raise TinyctError(f"cannot write the folder {path}: {place} is in the way")
                _sync(entry)
            _sync(staging)
            staging.rename(target / COMMITTED)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    target.rmdir()
            raise
        _sync(target)
        _move_into_place(target)


def write_json(path: str | os.PathLike[str], value: Any) -> None:
    with write_file(path) as file:
        text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
        file.write(text.encode(errors="backslashreplace"))  # a lone surrogate becomes its JSON escape


def is_vacant(path: str | os.PathLike[str]) -> bool:
    """Is `path` absent, or a folder that holds nothing but the remains of unfinished saves?"""
    target = Path(path).expanduser()
    with _writing(path):
        if target.is_dir():
            return all(entry.name.startswith(STAGING) for entry in target.iterdir())
        return not target.exists()


def check_writable(path: str | os.PathLike[str], *, folder: bool = False) -> None:
    """Fail before the work, not after it, if a file or a folder plainly cannot be saved here."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    with _writing(path):
        if target.exists() and target.is_dir() != folder:
            raise TinyctError(f"cannot write {path}: a {'file' if folder else 'folder'} has that name")
        home = next(place for place in [target] * folder + [*target.parents] if place.exists())
        if not home.is_dir() or not os.access(home, os.W_OK):
            raise TinyctError(f"cannot write {path}: {home} is not a folder that can be written to")


def _move_into_place(target: Path) -> None:
    committed = target / COMMITTED
    if not committed.is_dir():
        return
    folders = {target}
    for entry in sorted(committed.rglob("*")):  # a folder sorts before its files
        place = target / entry.relative_to(committed)
        if entry.is_dir():
            place.mkdir(exist_ok=True)
            folders.add(place)
        else:
            entry.replace(place)
    for folder in folders:
        _sync(folder)
    shutil.rmtree(committed)


def _staging_in(folder: Path) -> Path:
    return folder / (STAGING + uuid.uuid4().hex[:12])  # tempfile would make it private to its owner


def _sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    if path.is_dir():
        with suppress(OSError):  # Windows and some network disks cannot sync a folder
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    else:
        with open(path, "rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TinyctError(f"cannot write {path}: {error.strerror or error}") from error
    except TinyctError as error:
        # A write that failed inside the staging folder should name the place that the user knows.
        cause = error.__cause__
        if isinstance(cause, OSError) and STAGING in str(error):
            raise TinyctError(f"cannot write {path}: {cause.strerror or cause}") from cause
        raise
