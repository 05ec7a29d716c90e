"""JSON from a file that anyone may have written: within stated limits, or a one-line refusal."""

import json
from typing import Any

from tinyct.errors import TinyctError

MAX_BYTES = 100_000_000
MAX_DEPTH = 100


def parse_json(text: str | bytes, where: str) -> Any:
    """Parse `text`; bytes may be UTF-8 or UTF-16 and start with a BOM. `where` opens any error."""
    too_deep = f"{where}: JSON is nested more than {MAX_DEPTH} deep"
    try:
        value = json.loads(text)
    except RecursionError:
        raise TinyctError(too_deep) from None
    except MemoryError:
        raise TinyctError(f"{where}: the JSON holds more values than fit in memory") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in error.doc else ""
        raise TinyctError(f"{where}: not valid JSON ({error.msg}: {line}character {error.colno})") from None
    except ValueError as error:  # bytes that are not text, or an integer of thousands of digits
        raise TinyctError(f"{where}: not valid JSON ({error})") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, (dict, list))]
        if not nested:
            return value
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    raise TinyctError(too_deep)
