"""Who may use the server: whoever has its key, or without a key, any program here but a web page."""

import hmac
import ipaddress
import re
from collections.abc import Mapping

from tinyct.serving.body import HTTPError

KEY_VARIABLE = "TINYCT_API_KEY"


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def check_key(headers: Mapping[str, str], key: str) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), key.encode()):
        message = "the API key is missing or wrong: send the header Authorization: Bearer KEY"
        raise HTTPError(401, message, www_authenticate="Bearer")


def check_host(headers: Mapping[str, str]) -> None:
    """Stop DNS rebinding: a page can point its own name at 127.0.0.1, but that name stays in the header."""
    host = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]").lower()
    if host not in ("127.0.0.1", "localhost") and not is_loopback(host):
        raise HTTPError(403, f"without {KEY_VARIABLE}, the Host should be localhost or a loopback address")


def check_content_type(headers: Mapping[str, str]) -> None:
    """Stop other sites' forms and scripts: a browser lets them send JSON only where CORS allows it."""
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPError(415, "the Content-Type should be application/json")
