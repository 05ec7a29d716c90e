"""The one thread pool.

All parallel work on the CPU runs here, matrix products too, each on a BLAS held to one thread. If
BLAS used its own threads, they would spin after every product and take the cores from the kernels.
Work is cut by the thread count alone, never by who is free, so sums come out the same every time.
"""

import contextlib
import contextvars
import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
STAY = 2  # the slot of a mailbox that says whether its watchers may wait for more
_size: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)


class Mailbox:
    """Memory in which native code posts work for threads that watch it: see cpu/llvm/mailbox.py."""

    def __init__(self) -> None:
        self.slots = (ctypes.c_int64 * 16)()
        self.address = ctypes.addressof(self.slots)
        self.lock = threading.Lock()
        self.watchers: list[Future[None]] = []


class _Process:
    """What must be made anew in a forked child, which inherits no threads."""

    def __init__(self) -> None:
        self.workers = ThreadPoolExecutor(256, "tinyct")  # threads start only when needed
        self.lock = threading.Lock()
        self.limits: list[int] = []  # BLAS's limit is process-wide, so it is the least that anyone holds
        self.unlimited: list[int] = []
        self.mailbox = Mailbox()


_process = _Process()


def _after_fork() -> None:
    global _process
    if _process.limits:
        _set_blas(_process.unlimited)
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _controller() -> Any:
    try:
        import numpy  # noqa: F401  (its BLAS must be loaded to be found)
        import threadpoolctl
    except ImportError:
        return None
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def has_threadpoolctl() -> bool:
    return _controller() is not None


def _blas() -> list[Any]:
    """Empty without threadpoolctl, and also for a BLAS that it cannot see, such as Apple's Accelerate."""
    return _controller().lib_controllers if has_threadpoolctl() else []


def _set_blas(counts: Sequence[int]) -> None:
    for library, count in zip(_blas(), counts):
        library.set_num_threads(count)


def can_limit_blas() -> bool:
    return bool(_blas())


@contextlib.contextmanager
def _blas_limit(count: int) -> Iterator[None]:
    process = _process
    with process.lock:
        if not process.limits:
            process.unlimited = [library.get_num_threads() for library in _blas()]
        if count < min(process.limits, default=count + 1):
            _set_blas([count] * len(_blas()))
        process.limits.append(count)
    try:
        yield
    finally:
        with process.lock if process is _process else contextlib.nullcontext():
            process.limits.remove(count)
            if count < min(process.limits, default=count + 1):
                _set_blas([min(process.limits)] * len(_blas()) if process.limits else process.unlimited)


@functools.cache
def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        cores = within_quota(len(os.sched_getaffinity(0)))
    else:
        cores = os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return min(cores, int(asked))
    return cores


def within_quota(cores: int) -> int:
    """A container may see every core, yet be given the time of only a few, as by `docker --cpus`."""
    for group in _cgroups():
        with contextlib.suppress(OSError, ValueError):  # no such group, or a quota of "max"
            if (group / "cpu.max").exists():
                quota, period = (group / "cpu.max").read_text().split()
            else:  # version 1, where -1 is no quota
                quota = (group / "cpu.cfs_quota_us").read_text()
                period = (group / "cpu.cfs_period_us").read_text()
            if int(quota) > 0:
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _cgroups() -> Iterator[Path]:
    """The folders of this process's control groups for the CPU, and of all those above them."""
    with contextlib.suppress(OSError, ValueError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (CGROUPS / controllers / group for group in (own, *own.parents))


def size() -> int:
    return _size.get() or _cores()


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Within this block, the calling thread's work is shared among `count` threads."""
    token = _size.set(count)
    try:
        with _blas_limit(count):
            yield
    finally:
        _size.reset(token)


def run(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`function` of each item, in order. The caller works too. Work within an item is not shared again."""
    helpers = min(size(), len(items)) - 1
    results: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        try:
            while True:
                try:
                    n, item = waiting.pop()
                except IndexError:
                    return
                results[n] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, no one starts anything new

    if helpers > 0:
        _process.mailbox.slots[STAY] = 0  # the cores are wanted
    with threads(1):
        futures = [_process.workers.submit(contextvars.copy_context().run, work) for _ in range(helpers)]
        try:
            work()
        finally:
            errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return results


def post(send: Callable[[int], None], helpers: int, watch: Callable[[int], None]) -> None:
    """Call `send` with a mailbox's address, while helpers `watch` it. If it is in use, work alone."""
    box = _process.mailbox
    if helpers and not box.lock.locked():
        with box.lock:
            box.slots[STAY] = 1
            box.watchers = [each for each in box.watchers if not each.done()]
            for _ in range(helpers - len(box.watchers)):
                box.watchers.append(_process.workers.submit(watch, box.address))
            return send(box.address)
    box = Mailbox()
    return send(box.address)


def parts(count: int, nanoseconds: float) -> list[slice]:
    """range(count) in equal slices, one for each thread that work of about this length can keep busy."""
    n = max(1, min(size(), count, int(nanoseconds / 100_000)))  # waking a thread takes tens of microseconds
    return [slice(count * i // n, count * (i + 1) // n) for i in range(n)]
