"""Numba's cache on disk, made so that it never gives stale code, and so that it may be read-only."""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.registry import cpu_target

# Numba looks only at a kernel's own file, though the helpers in other files are compiled into it.
SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).digest()


def stamp(file: str) -> str:
    """Return a hash of all that the machine code of a file's kernels depends on.

    It is part of the name of each file in the cache. Numba's own names are numbers that it uses again, so
    after a failed save its index can point at older code, or at that of another processor.
    """
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(SOURCES + Path(file).read_bytes() + repr(target).encode()).hexdigest()[:16]


def _also_read_only(locator: Any) -> Any:
    class Locator(locator):
        def ensure_cache_path(self) -> None:
            """Numba takes only a folder that it can write to. One that already has the kernels will do."""
            if not any(Path(self.get_cache_path()).glob(f"*.{stamp(self._py_file)}.*")):
                super().ensure_cache_path()

    return Locator


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = [
        _also_read_only(locator)
        for locator in (
            caching.UserProvidedCacheLocator,
            caching.InTreeCacheLocator,
            caching.UserWideCacheLocator,
        )
    ]

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{stamp(self.locator._py_file)}"


class KernelCache(caching.FunctionCache):
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()  # empties the index, so that the kernel is compiled and saved anew
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # as on a full disk: the kernel then serves this process alone
            super().save_overload(signature, compiled)
