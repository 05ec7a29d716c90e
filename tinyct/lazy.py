"""Importing on use: a package offers names whose modules are imported only when a name is asked for."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_attributes(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Give a package's `__getattr__` (PEP 562). `homes` has the module of each name, within the package."""

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name]}")
        is_the_module = homes[name].split(".")[-1] == name and not hasattr(module, name)
        return module if is_the_module else getattr(module, name)

    return get
