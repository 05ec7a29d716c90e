"""Numba's cache on disk, made to notice an edit anywhere in this folder, and to replace a damaged file."""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

# Numba looks only at a kernel's own file, though the helpers in other files are compiled into it.
SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).digest()


class KernelCache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), SOURCES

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
