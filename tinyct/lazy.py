"""Importing on use: a package offers names whose modules are imported only when a name is asked for."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any


def lazy_attributes(package: str, homes: Mapping[str, str]) -> tuple[Any, Any]:
    """Return a package's `__getattr__` and `__dir__` (PEP 562). `homes` has each name's module within it."""

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name]}")
        is_the_module = homes[name].split(".")[-1] == name and not hasattr(module, name)
        return module if is_the_module else getattr(module, name)

    return get, lambda: sorted({*vars(sys.modules[package]), *homes})
