"""Saving so that nothing is lost: after a kill or a full disk, a path holds all of the old or all of the new.

A folder cannot be renamed over one that holds files, so it is saved from within:

    out/.tinyct-staging-3fa9/    written here; ignored by readers
    out/.tinyct-committed/       one rename, and the save has happened; readers look here first
    out/                         the files then move into place one by one

A writer holds a lock, so savers take turns. A reader holds none: it starts again if a save overtook it.
"""

import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from tinyct.errors import TinyctError

STAGING = ".tinyct-staging-"
COMMITTED = ".tinyct-committed"
PATIENCE = 10.0  # seconds that a save waits for another to end
READ_ATTEMPTS = 100
STANDARD_INPUT = 0  # its file descriptor
Result = TypeVar("Result")
_locked: ContextVar[frozenset[Path]] = ContextVar("locked", default=frozenset())  # this thread's folders


@contextmanager
def write_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` when the block ends without an exception."""
    target = real_path(path)  # write through a link, not over it
    staging = target.with_name(_staging_name())
    with _writing(path):
        if target.exists() and not target.is_file():
            raise TinyctError(f"cannot write {path}: it is a folder or a device, not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(staging, "xb") as file:
                yield file
            _sync(staging)
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)
        _sync(target.parent)


@contextmanager
def write_folder(path: str | os.PathLike[str], inputs: Iterable[Any] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files all join `path`, or none do.

    Other files in `path` stay. A save that would replace one of the files in `inputs` is refused.
    """
    target = Path(os.path.expanduser(path))
    with write_lock(path, PATIENCE), _writing(path):
        _move_into_place(target)  # the last save may have been killed half way
        for stale in target.glob(STAGING + "*"):
            shutil.rmtree(stale, ignore_errors=True)  # leaves files: those belong to write_file
        staging = target / _staging_name()
        try:
            staging.mkdir()
            yield staging
            for entry in staging.rglob("*"):
                destination = target / entry.relative_to(staging)
                if destination.exists() and destination.is_dir() != entry.is_dir():
                    raise TinyctError(f"cannot write the folder {path}: {destination} is in the way")
                check_not_an_input(destination, inputs)
                _sync(entry)
            _sync(staging)
            staging.rename(target / COMMITTED)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        _sync(target)
        _move_into_place(target)


@contextmanager
def write_lock(path: str | os.PathLike[str], seconds: float = 0) -> Iterator[None]:
    """Let only this thread save to the folder within the block. Wait up to `seconds` for another writer.

    The system frees the lock when its process ends. On an error, a new folder that is still empty is removed.
    """
    folder = real_path(path)
    if folder in _locked.get():
        yield
        return
    is_new = not folder.exists()
    with ExitStack() as cleanup:
        with _writing(path):
            if not is_new and not folder.is_dir():
                raise TinyctError(f"cannot write the folder {path}: a file has that name")
            folder.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + seconds
        while not _try_lock(folder, cleanup):
            if time.monotonic() >= deadline:
                raise TinyctError(f"cannot write {path}: another run or save is writing to it")
            time.sleep(0.01)
        cleanup.callback(_locked.reset, _locked.set(_locked.get() | {folder}))
        try:
            yield
        except BaseException:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()
            raise


def _try_lock(folder: Path, cleanup: ExitStack) -> bool:
    with suppress(ImportError, OSError):  # Windows and some network disks have no such locks
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        cleanup.callback(os.close, descriptor)
    return True


def read_consistent(path: str | os.PathLike[str], read: Callable[[], Result]) -> Result:
    """Call `read` until no save changes the folder during the call, and return its result."""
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
    """Return whether `path` is absent, or a folder with nothing but the remains of unfinished saves."""
    target = Path(os.path.expanduser(path))
    with _writing(path):
        if target.is_dir():
            return all(entry.name.startswith((STAGING, ".tinyct-lock")) for entry in target.iterdir())
        return not target.exists()


def check_writable(path: str | os.PathLike[str], *, folder: bool = False) -> None:
    """Fail before the work, not after it, if a file or a folder plainly cannot be saved here."""
    target = real_path(path)
    with _writing(path):
        if target.exists() and target.is_dir() != folder:
            raise TinyctError(f"cannot write {path}: a {'file' if folder else 'folder'} has that name")
        parent = target if folder else target.parent
        while not parent.exists():
            parent = parent.parent
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise TinyctError(f"cannot write {path}: {parent} is not a folder that can be written to")


def check_not_an_input(output: str | os.PathLike[str], inputs: Iterable[Any]) -> None:
    """Refuse to write over one of a command's input files. An input that is no path is ignored."""
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            continue
        is_input = False
        with suppress(OSError, ValueError):  # one of the two is no file
            status = os.fstat(STANDARD_INPUT) if given == "-" else os.stat(real_path(given))
            is_input = os.path.samestat(status, os.stat(real_path(output)))
        if is_input:
            name = "standard input" if given == "-" else given
            raise TinyctError(f"cannot write {output}: it would replace this command's own input, {name}")


def real_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _move_into_place(target: Path) -> None:
    committed = target / COMMITTED
    if not committed.is_dir():
        return
    folders = {target}
    for entry in sorted(committed.rglob("*")):  # a folder sorts before its files
        destination = target / entry.relative_to(committed)
        if entry.is_dir():
            destination.mkdir(exist_ok=True)
            folders.add(destination)
        else:
            entry.replace(destination)
    for folder in folders:
        _sync(folder)
    shutil.rmtree(committed)


def _version(folder: Path) -> set[tuple[Path, int, int]]:
    """Return a value that changes with each step of a save from its commit on, but not with a log."""
    version: set[tuple[Path, int, int]] = set()
    with suppress(OSError, ValueError):  # no such folder, or a file that has just moved
        committed = [Path(parent, name) for parent, _, names in os.walk(folder / COMMITTED) for name in names]
        version.update((file, 0, 0) for file in committed)
        for file in folder.iterdir():
            if file.suffix in (".json", ".safetensors"):
                status = file.lstat()
                version.add((file, status.st_ino, status.st_mtime_ns))
    return version


def _staging_name() -> str:
    return STAGING + uuid.uuid4().hex[:12]  # tempfile would make the file private to its owner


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
        # A write that failed inside the staging folder should name the path that the user knows.
        cause = error.__cause__
        if isinstance(cause, OSError) and STAGING in str(error):
            raise TinyctError(f"cannot write {path}: {cause.strerror or cause}") from cause
        raise
