"""Reading a request's JSON, and refusing one that is malformed or too large."""

import asyncio
import json
import re
from typing import Any

MAX_BYTES = 4 * 2**20
MAX_TEXTS = 2048
MAX_SECONDS = 30.0  # for the body to arrive
SURROGATE = re.compile(r"[\ud800-\udfff]")  # JSON can spell half of a pair, which is no character


class HTTPError(Exception):
    """An answer other than 200. `param` names the field at fault."""

    def __init__(self, status: int, message: str, param: str | None = None, **headers: str) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}

    def as_json(self) -> str:
        """Return the error in OpenAI's shape."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(self.status)
        return json.dumps({"error": {"message": str(self), "type": kind, "param": self.param, "code": code}})


async def read_json(request: Any) -> dict[str, Any]:
    """Return the object in the body of a Starlette request."""
    try:
        data = await asyncio.wait_for(_read_bytes(request), MAX_SECONDS)
    except asyncio.TimeoutError:
        raise HTTPError(408, f"the body did not arrive within {MAX_SECONDS:g} seconds") from None
    try:
        body = json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise HTTPError(400, "the body is not JSON in UTF-8, or is nested too deeply") from None
    if not isinstance(body, dict):
        raise HTTPError(400, "the body should be a JSON object")
    return body


async def _read_bytes(request: Any) -> bytearray:
    _check_size(int(request.headers.get("content-length", 0)))
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        _check_size(len(data))  # a chunked body declares no length
    return data


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise HTTPError(413, f"the body is larger than {MAX_BYTES:,} bytes")


def check_texts(texts: Any, name: str, expected: str) -> list[str]:
    """Return a list of strings unchanged. `expected` says in words what the field takes."""
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise HTTPError(400, f"{name} should be {expected}", name)
    if not 1 <= len(texts) <= MAX_TEXTS:
        raise HTTPError(400, f"{name} should have from 1 to {MAX_TEXTS:,} texts, not {len(texts):,}", name)
    if any(map(SURROGATE.search, texts)):
        raise HTTPError(400, f"{name} has a lone surrogate, which is not Unicode text", name)
    return texts


def optional_count(body: dict[str, Any], name: str) -> int | None:
    value = body.get(name)
    if value is not None and (type(value) is not int or value < 1):
        raise HTTPError(400, f"{name} should be a whole number of at least 1", name)
    return value


def optional_choice(body: dict[str, Any], name: str, *choices: Any) -> Any:
    value = body.get(name)
    if value is not None and value not in choices:
        raise HTTPError(400, f"{name} should be one of {', '.join(map(json.dumps, choices))}", name)
    return value
