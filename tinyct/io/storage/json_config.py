"""Parse untrusted JSON and check the types of its values. A fault gives a one-line error that says where."""

import json
from collections.abc import Iterable
from typing import Any

from tinyct.errors import TinyctError

MAX_BYTES = 100_000_000
COUNTS = range(1, 1 << 24)
REQUIRED: Any = object()  # the default of a value that must be there


def parse_json(text: str | bytes, where: str) -> Any:
    """Parse `text`; bytes may be UTF-8 or UTF-16 and start with a BOM. Errors begin with `where`."""
    try:
        return json.loads(text)
    except RecursionError:
        raise TinyctError(f"{where}: the JSON is nested too deeply") from None
    except MemoryError:
        raise TinyctError(f"{where}: the JSON holds more values than fit in memory") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in error.doc else ""
        raise TinyctError(f"{where}: not valid JSON ({error.msg}: {line}character {error.colno})") from None
    except ValueError as error:  # bytes that are not text, or an integer of thousands of digits
        raise TinyctError(f"{where}: not valid JSON ({error})") from None


class JsonConfig:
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

    def count(self, key: str, *default: int, allowed: range = COUNTS) -> int:
        value = self.get(key, int, *default)
        if value not in allowed:
            raise self.error(f"{key} {value} is out of range")
        return value

    def section(self, key: str, default: Any = REQUIRED) -> "JsonConfig":
        return JsonConfig(self.get(key, dict, default), f"{self.where}, {key}")

    def sections(self, key: str, default: Any = REQUIRED) -> list["JsonConfig"]:
        return [JsonConfig(item, f"{self.where}, {key}") for item in self.get(key, list, default)]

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
