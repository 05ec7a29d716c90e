"""The socket, and uvicorn's life on it."""

import os
import signal
import socket
from collections.abc import Callable

from tinyct.errors import TinyctError, check_count
from tinyct.serving.app import App, require
from tinyct.serving.guard import KEY_VARIABLE, is_loopback

SHUTDOWN_SECONDS = 120  # or a client that never reads its answer could keep the server from stopping


def read_key() -> str | None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise TinyctError(f"{KEY_VARIABLE} should be printable ASCII, since it is sent in a header")
    return key or None


def bind(host: str, port: int, key: str | None) -> socket.socket:
    """Return a socket that has its address but does not listen yet."""
    check_count("port", port, 0, 65535)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError):
        raise TinyctError(f"cannot listen on {host!r:.80}: there is no such address") from None
    family, kind, protocol, _, address = min(found, key=lambda each: each[0])  # IPv4, if the name has both
    if key is None and not is_loopback(str(address[0])):
        raise TinyctError(f"other machines could reach {host}, so it needs an API key: set {KEY_VARIABLE}")
    listener = socket.socket(family, kind, protocol)  # asyncio sets TCP_NODELAY only if the protocol is named
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # so that a restart need not wait
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise TinyctError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def run(app: App, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in flight. `on_ready` gets the URL."""
    uvicorn = require("uvicorn")
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,  # a URL can hold a user's text
        log_level="error",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    app.warm_up()
    listener.listen(config.backlog)
    host, port = listener.getsockname()[:2]
    # uvicorn raises the signal again when it has stopped. This handler makes that an exit with status 0.
    previous = signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    try:
        on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous)
