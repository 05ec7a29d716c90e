"""The command that serves a model. Its docstring is its help."""

import sys
from typing import Any

from tinyct.cli.output import load, load_options
from tinyct.errors import escaped
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.text_encoder import require_text_encoder


def serve(
    model: str, rerank: str | None = None, host: str = "127.0.0.1", port: int = 8000, **flags: Any
) -> None:
    """Serve embeddings over HTTP with OpenAI's API, and reranking with Cohere's."""
    from tinyct.serving import app, server
    from tinyct.serving.embeddings import Embeddings
    from tinyct.serving.rerank import Rerank

    def announce(url: str) -> None:
        print(f"tinyct: serving {escaped(model)} at {url}", file=sys.stderr, flush=True)

    for module in ("starlette", "uvicorn"):
        app.require(module)  # fail before a download, not after
    key = server.read_key()
    with server.bind(host, port, key) as listener:
        embeddings = Embeddings(model, require_text_encoder(load(model, flags)))
        reranker = None
        if rerank is not None:
            options = load_options(flags) | {"truncate_dim": None}
            reranker = Rerank(rerank, CrossEncoder.load(rerank, **options))
        server.run(app.App(embeddings, reranker, key), listener, announce)
