"""The ASGI application: it routes a request, and gives every failure OpenAI's shape of errors."""

import json
import logging
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

from tinyct import errors
from tinyct.serving import guard
from tinyct.serving.batcher import Batcher
from tinyct.serving.body import MAX_TEXTS, HTTPError, read_json
from tinyct.serving.embeddings import Embeddings
from tinyct.serving.rerank import Rerank

METHODS = {"/v1/embeddings": "POST", "/v1/rerank": "POST", "/v1/models": "GET", "/health": "GET"}
MAX_OPEN_REQUESTS = 512  # each may hold a body


def require(module: str) -> ModuleType:
    return errors.require(module, "starlette uvicorn", "serving a model")


class App:
    def __init__(self, embeddings: Embeddings, rerank: Rerank | None = None, key: str | None = None) -> None:
        self.requests = require("starlette.requests")
        self.responses = require("starlette.responses")
        self.key = key
        self.created = int(time.time())
        self.open_requests = 0
        self.endpoints: dict[str, Any] = {"/v1/embeddings": embeddings}
        if rerank is not None:
            self.endpoints["/v1/rerank"] = rerank
        executor = ThreadPoolExecutor(1, "tinyct-serve")  # one batch at a time, since each takes every core
        self.batchers = {path: Batcher(endpoint.run, executor) for path, endpoint in self.endpoints.items()}

    def warm_up(self) -> None:
        """Run a job of each size that takes kernels of its own, so that no client waits for a compiler."""
        # A Transformer computes equal texts once. A static model chooses its kernels by the characters.
        texts = [f"This is text {n % 256}.".ljust(32) for n in range(MAX_TEXTS)]
        for some in (texts[:1], texts[:32], texts):
            body = {"input": some, "encoding_format": "base64", "query": "Which?", "documents": some}
            for endpoint in self.endpoints.values():
                endpoint.run([endpoint.parse(body)])

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            content = await self.route(self.requests.Request(scope, receive))
            response = self.responses.Response(content, 200, None, "application/json")
        except self.requests.ClientDisconnect:
            return
        except Exception as failure:
            error = failure if isinstance(failure, HTTPError) else _logged(failure)
            response = self.responses.Response(
                error.as_json(), error.status, error.headers, "application/json"
            )
        await response(scope, receive, send)

    async def route(self, request: Any) -> str:
        """Return the answer in JSON, or raise an HTTPError."""
        path = request.scope["path"]
        if self.key is None:
            guard.check_host(request.headers)
        elif path != "/health":
            guard.check_key(request.headers, self.key)
        if path not in METHODS:
            raise HTTPError(404, f"there is no such path; the paths are {', '.join(METHODS)}")
        if request.method != METHODS[path]:
            raise HTTPError(405, f"{path} takes {METHODS[path]}", allow=METHODS[path])
        if path == "/health":
            return json.dumps({"status": "ok"})
        if path == "/v1/models":
            shared = {"object": "model", "created": self.created, "owned_by": "tinyct"}
            models = [{"id": endpoint.name} | shared for endpoint in self.endpoints.values()]
            return json.dumps({"object": "list", "data": models})
        if path not in self.endpoints:
            raise HTTPError(404, "this server has no cross-encoder: start it with --rerank MODEL")
        return await self.compute(path, request)

    async def compute(self, path: str, request: Any) -> str:
        guard.check_content_type(request.headers)
        if self.open_requests >= MAX_OPEN_REQUESTS:
            raise HTTPError(503, f"the server is busy with {MAX_OPEN_REQUESTS} requests", retry_after="1")
        self.open_requests += 1
        try:
            job = self.endpoints[path].parse(await read_json(request))
            return await self.batchers[path].submit(job, request.is_disconnected)
        finally:
            self.open_requests -= 1


def _logged(failure: Exception) -> HTTPError:
    """Log the type of an exception and where it was raised. Its message could quote a user's text."""
    kind = type(failure).__name__
    frame = traceback.extract_tb(failure.__traceback__)[-1]
    logging.getLogger("tinyct").error(
        "tinyct: a request failed: %s at %s:%s", kind, frame.filename, frame.lineno
    )
    return HTTPError(500, f"the server failed on this request ({kind})")
