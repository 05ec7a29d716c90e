"""Saving so that nothing is lost: after a kill or a full disk, a path holds all of the old or all of the new.

A folder cannot be renamed over one that holds files, so it is saved from within:

    out/.tinyct-staging-3fa9/    written here; ignored by readers
    out/.tinyct-committed/       one rename, and the save has happened; readers look here first
    out/                         the files then move into place one by one

A writer holds a lock, so savers take turns. A reader holds none: it starts again if a save overtook it.
"""

import errno
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from tinyct.errors import TinyctError
from tinyct.io.storage.inputs import check_spared
from tinyct.io.storage.locks import LOCK, locked, try_lock

STAGING = ".tinyct-staging-"
COMMITTED = ".tinyct-committed"
PATIENCE = 10.0  # seconds that a save waits for another to end
READ_ATTEMPTS = 100
Result = TypeVar("Result")


@contextmanager
def write_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` when the block ends without an exception."""
    target = Path(os.path.realpath(os.path.expanduser(path)))  # write through a link, not over it
    with _writing(path):
        if target.exists() and not target.is_file():
            raise TinyctError(f"cannot write {path}: it is a folder or a device, not a file")
        check_spared(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with _staging_file(target) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if os.name == "nt":  # it renames no open file; elsewhere the lock must last until the rename
                file.close()
            _replace(Path(file.name), target)
            _sync(target.parent)


@contextmanager
def write_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder whose files all join `path`, or none do. Other files in `path` stay."""
    target = Path(path).expanduser()
    with holding(path, PATIENCE), _writing(path):
        _move_into_place(target)  # the last save may have been killed half way
        for dead in target.glob(STAGING + "*"):
            shutil.rmtree(dead, ignore_errors=True)  # leaves files: those belong to write_file
        staging = target / _unique(STAGING)
        try:
            staging.mkdir()
            yield staging
            for entry in staging.rglob("*"):
                place = target / entry.relative_to(staging)
                if place.exists() and place.is_dir() != entry.is_dir():
                    raise TinyctError(f"cannot write the folder {path}: {place} is in the way")
                check_spared(place)
                _sync(entry)
            _sync(staging)
            staging.rename(target / COMMITTED)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        _sync(target)
        _move_into_place(target)


@contextmanager
def holding(path: str | os.PathLike[str], seconds: float = 0) -> Iterator[None]:
    """Within this block, only this thread saves to the folder. It waits so long for another writer."""
    target = Path(path).expanduser()
    with ExitStack() as until_the_end:
        with _writing(path):
            if target.exists() and not target.is_dir():
                raise TinyctError(f"cannot write the folder {path}: a file has that name")
            until_the_end.enter_context(locked(target, seconds))
        yield


def read_whole(path: str | os.PathLike[str], read: Callable[[], Result]) -> Result:
    """The result of `read`, from a call during which no save changed the folder."""
    folder = Path(os.path.expanduser(path))
    for _ in range(READ_ATTEMPTS):
        before = _version(folder)
        try:
            result = read()
        except Exception:
            if _version(folder) == before:
                raise
        else:
            if _version(folder) == before:
                return result
    raise TinyctError(f"cannot read {path}: its files keep changing")


def write_json(path: str | os.PathLike[str], value: Any) -> None:
    with write_file(path) as file:
        text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
        file.write(text.encode(errors="backslashreplace"))  # a lone surrogate becomes its JSON escape


def is_vacant(path: str | os.PathLike[str]) -> bool:
    """Is `path` absent, or a folder that holds nothing but the remains of unfinished saves?"""
    target = Path(path).expanduser()
    with _writing(path):
        if target.is_dir():
            return all(entry.name.startswith((STAGING, LOCK)) for entry in target.iterdir())
        return not target.exists()


def check_writable(path: str | os.PathLike[str], *, folder: bool = False) -> None:
    """Fail before the work, not after it, if a file or a folder plainly cannot be saved here."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    with _writing(path):
        if target.exists() and target.is_dir() != folder:
            raise TinyctError(f"cannot write {path}: a {'file' if folder else 'folder'} has that name")
        check_spared(path)
        home = target if folder else target.parent
        while not home.exists():
            home = home.parent
        if not home.is_dir() or not os.access(home, os.W_OK):
            raise TinyctError(f"cannot write {path}: {home} is not a folder that can be written to")
        _try_a_rename(path, home, folder)


def _try_a_rename(path: str | os.PathLike[str], home: Path, folder: bool) -> None:
    """A bucket that is mounted as a disk may take files, yet rename no folder, or nothing at all."""
    trial = home / _unique(STAGING)
    inner = trial / "old"
    try:
        inner.mkdir(parents=True)
        (inner / "file").touch()
        (inner / "file").replace(inner / "renamed")
        if folder:
            inner.rename(trial / "new")
    except FileNotFoundError:  # another process's save has cleared the trial away
        pass
    except OSError as error:
        if not any(inner.glob("*")):  # it did not get as far as a rename
            raise
        raise TinyctError(
            f"cannot write {path}: a save needs a rename, which fails here ({error.strerror}). "
            "Save to a local disk, and copy the result"
        ) from None
    finally:
        shutil.rmtree(trial, ignore_errors=True)


@contextmanager
def _staging_file(target: Path) -> Iterator[BinaryIO]:
    """A new file beside the target, locked while in use. So one that is not locked was left by a kill."""
    prefix = f"{STAGING}{zlib.crc32(os.fsencode(target.name)):08x}-"
    for earlier in target.parent.glob(prefix + "*"):
        with suppress(OSError), open(earlier, "rb+") as left:
            if try_lock(left):
                if os.name == "nt":  # it removes no open file, and so none that is in use
                    left.close()
                earlier.unlink()
    while True:
        staging = target.with_name(_unique(prefix))
        try:
            with open(staging, "xb") as file:
                if try_lock(file):  # unless another writer has just taken it for a dead one
                    yield file
                    return
        finally:
            staging.unlink(missing_ok=True)


def _replace(staging: Path, target: Path) -> None:
    try:
        staging.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        kept = staging.rename(target.with_stem(_unique(target.stem + "-")))
        raise _mount_point(target, kept) from None


def _mount_point(target: Path, kept: Path) -> TinyctError:
    return TinyctError(
        f"cannot replace {target}, which is a mount point: mount its folder instead. The result is in {kept}"
    )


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
            continue
        try:
            entry.replace(place)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            raise _mount_point(place, committed) from None
    for folder in folders:
        _sync(folder)
    shutil.rmtree(committed)


def _version(folder: Path) -> set[tuple[Path, int, int]]:
    """It changes with each step of a save from the commit on, and not with a log or a staging folder."""
    version: set[tuple[Path, int, int]] = set()
    with suppress(OSError, ValueError):  # no such folder, or a file that has just moved
        committed = [Path(parent, name) for parent, _, names in os.walk(folder / COMMITTED) for name in names]
        version.update((file, 0, 0) for file in committed)
        for file in folder.iterdir():
            if file.suffix in (".json", ".safetensors"):
                status = file.lstat()
                version.add((file, status.st_ino, status.st_mtime_ns))
    return version


def _unique(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:12]  # tempfile would make the file private to its owner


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
