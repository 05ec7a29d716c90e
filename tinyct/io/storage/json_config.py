"""Settings read from a JSON file, checked as they are taken."""

from collections.abc import Iterable
from typing import Any

from tinyct.errors import TinyctError
from tinyct.io.folder import REQUIRED, Folder


class Section:
    """A JSON object that checks the type of each value it hands out, and knows where it came from."""

    def __init__(self, values: Any, where: str) -> None:
        self.values, self.where = values, where
        if not isinstance(values, dict):
            raise self.error(f"expected a JSON object, not {values!r:.40}")

    def error(self, problem: str) -> TinyctError:
        return TinyctError(f"{self.where}: {problem}")

    def get(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        value = self.values.get(key)
        if value is None and default is REQUIRED:
            raise self.error(f"{key!r} is missing")
        if kind is float and type(value) is int:
            return float(value)
        if value is not None and type(value) is not kind:
            raise self.error(f"{key!r} should be of type {kind.__name__}, not {value!r:.40}")
        return default if value is None else value

    def section(self, key: str, default: Any = REQUIRED) -> "Section":
        return Section(self.get(key, dict, default), f"{self.where}, {key}")

    def sections(self, key: str, default: Any = REQUIRED) -> list["Section"]:
        return [Section(item, f"{self.where}, {key}") for item in self.get(key, list, default)]

    def choice(self, key: str, *supported: Any, default: Any = None) -> Any:
        value = default if self.values.get(key) is None else self.values[key]
        if value not in supported:
            raise self.error(f"{key} {value!r:.60} is not supported")
        return value

    def only(self, known: Iterable[str], **fixed: Any) -> None:
        """Refuse a setting that is switched on and is neither known, nor at its one supported value."""
        for key in sorted(self.values.keys() - set(known)):
            if self.values[key]:
                self.choice(key, fixed.get(key))

    def check_format(self, newest: int) -> None:
        if (version := self.get("tinyct_format", int, newest)) > newest:
            raise self.error(f"written in format {version} by a newer tinyct; upgrade tinyct to read it")


def read_section(folder: Folder, name: str, default: Any = REQUIRED) -> Section:
    return Section(folder.json(name, default), f"{folder.name}/{name}")
