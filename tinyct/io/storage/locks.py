"""One writer at a time. The system holds each lock, and frees it when its process ends, however that is."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from tinyct.errors import TinyctError

LOCK = ".tinyct-lock"
_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())  # this thread's folders


def try_lock(file: BinaryIO) -> bool:
    """Lock a file until it is closed. False if another holds it, or has removed it meanwhile."""
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):  # Windows and some network disks have no such locks
        return True
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except FileNotFoundError:
        return False


@contextmanager
def locked(folder: Path, seconds: float) -> Iterator[None]:
    """Keep other writers out of a folder, after waiting so long for them. A new folder goes on an error."""
    real = Path(os.path.realpath(folder))
    if real in _held.get():
        yield
        return
    is_new = not real.exists()
    try:
        with ExitStack() as on_leaving:
            file = on_leaving.enter_context(_wait_for_lock(folder, seconds))
            on_leaving.callback(_remove_lock, file, real / LOCK)
            on_leaving.callback(_held.reset, _held.set(_held.get() | {real}))
            yield
    except BaseException:
        if is_new:
            with suppress(OSError):  # unless it holds something
                real.rmdir()
        raise


def _wait_for_lock(folder: Path, seconds: float) -> BinaryIO:
    deadline = time.monotonic() + seconds
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        file = _open_lock(folder / LOCK)
        if try_lock(file):
            return file
        file.close()
        if time.monotonic() >= deadline:
            raise TinyctError(f"cannot write {folder}: another run or save is writing to it")
        time.sleep(0.01)


def _open_lock(path: Path) -> BinaryIO:
    try:
        return open(path, "ab")
    except PermissionError:
        if not path.exists():
            raise
        return open(path, "rb")  # another user's, in a shared folder


def _remove_lock(file: BinaryIO, path: Path) -> None:
    if os.name == "nt":  # elsewhere it must go while it is still locked
        file.close()
    with suppress(OSError):
        path.unlink()
