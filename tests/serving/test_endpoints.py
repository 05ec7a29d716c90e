"""The application is called through ASGI, with no socket."""

import asyncio
import base64
import json
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import TEXTS, tiny_cross_encoder, tiny_encoder
from tinyct.models.pooling import Normalize
from tinyct.serving import app as app_module
from tinyct.serving import body as body_module
from tinyct.serving.app import App
from tinyct.serving.embeddings import Embeddings
from tinyct.serving.rerank import Rerank

EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
ENCODER, CROSS_ENCODER = tiny_encoder(), tiny_cross_encoder()


@pytest.fixture(autouse=True)
def no_kernels(monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", "off")


def new_app(encoder=ENCODER, key=None):
    return App(Embeddings("tiny", encoder), Rerank("cross", CROSS_ENCODER), key)


async def ask(app, path, body=b"", method="POST", ends=True, **headers):
    """Send an object as JSON, or bytes as they are. Unless the body `ends`, the client stalls after it."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    messages = [{"type": "http.request", "body": data, "more_body": not ends}]
    headers = {"host": "127.0.0.1:8000", "content_type": "application/json"} | headers
    raw = [(name.replace("_", "-").encode(), value.encode("latin-1")) for name, value in headers.items()]
    sent = []

    async def receive():
        return messages.pop() if messages else await asyncio.Future()

    async def send(message):
        sent.append(message)

    await app({"type": "http", "method": method, "path": path, "headers": raw}, receive, send)
    start, content = sent
    return SimpleNamespace(
        status=start["status"], headers=dict(start["headers"]), json=json.loads(content["body"])
    )


def call(*arguments, app=None, **options):
    return asyncio.run(ask(app or new_app(), *arguments, **options))


def together(app, path, bodies):
    async def all_at_once():
        return await asyncio.gather(*(ask(app, path, body) for body in bodies))

    return asyncio.run(all_at_once())


def vectors(answer):
    return np.array([row["embedding"] for row in answer.json["data"]], np.float32)


def assert_error(answer, status, words=""):
    assert answer.status == status
    assert set(answer.json["error"]) == {"message", "type", "param", "code"}
    assert words in answer.json["error"]["message"]


def test_both_formats_give_the_bits_of_encode():
    expected = ENCODER.encode(TEXTS)
    answer = call(EMBED, {"input": TEXTS, "model": "any name"})
    np.testing.assert_array_equal(vectors(answer), expected)
    assert [row["index"] for row in answer.json["data"]] == list(range(len(TEXTS)))
    assert answer.json["model"] == "tiny"
    rows = call(EMBED, {"input": TEXTS, "encoding_format": "base64"}).json["data"]
    decoded = [np.frombuffer(base64.b64decode(row["embedding"]), "<f4") for row in rows]
    np.testing.assert_array_equal(decoded, expected)


@pytest.mark.filterwarnings("error")
def test_usage_counts_the_tokens_that_are_read_and_truncation_is_silent():
    tokens = len(ENCODER.tokenizer.encode(TEXTS[0])) + ENCODER.max_seq_length
    answer = call(EMBED, {"input": [TEXTS[0], "dog " * 500]})
    assert answer.json["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens}


@pytest.mark.parametrize("is_unit", [False, True])
def test_dimensions_cuts_and_keeps_unit_vectors_at_unit_length(is_unit):
    encoder = tiny_encoder()
    encoder.layers = [Normalize()] * is_unit
    answer = call(EMBED, {"input": TEXTS, "dimensions": 5}, app=new_app(encoder))
    expected = encoder.encode(TEXTS, truncate_dim=5, normalize_embeddings=is_unit)
    np.testing.assert_allclose(vectors(answer), expected, atol=1e-6)


def test_requests_that_share_a_batch_get_their_own_vectors_and_prompts():
    encoder = tiny_encoder()
    encoder.prompts = {"query": "but ", "passage": "then ", "other": "now now "}
    encoder.default_prompt_name = "other"
    prompts = {None: "now now ", "query": "but ", "search_query": "but "}
    prompts |= {"document": "then ", "search_document": "then "}
    bodies = [{"input": TEXTS[n : n + 1 + n % 3], "input_type": kind} for n in range(9) for kind in prompts]
    for body, answer in zip(bodies, together(new_app(encoder), EMBED, bodies)):
        prompt = prompts[body["input_type"]]
        np.testing.assert_allclose(vectors(answer), encoder.encode(body["input"], prompt=prompt), atol=1e-5)
        tokens = sum(len(encoder.tokenizer.encode(prompt + text, 32)) for text in body["input"])
        assert answer.json["usage"]["total_tokens"] == tokens


def test_rerank_agrees_with_rank():
    documents = [TEXTS[0], *({"text": text} for text in TEXTS[1:])]
    bodies = [{"query": q, "documents": documents, "top_n": 3, "return_documents": True} for q in TEXTS[:2]]
    for body, answer in zip(bodies, together(new_app(), RERANK, bodies)):
        assert answer.json["results"] == [
            {
                "index": hit["corpus_id"],
                "relevance_score": pytest.approx(hit["score"], abs=1e-5),
                "document": {"text": hit["text"]},
            }
            for hit in CROSS_ENCODER.rank(body["query"], TEXTS, 3, return_documents=True)
        ]
    results = call(RERANK, {"query": "dog", "documents": TEXTS, "top_n": 10**30}).json["results"]
    assert [set(result) for result in results] == [{"index", "relevance_score"}] * len(TEXTS)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (EMBED, b"", "not JSON"),
        (EMBED, b'{"input": "\xff"}', "UTF-8"),
        (EMBED, b'{"input": ' + b"[" * 100_000, "nested"),
        (EMBED, ["dog"], "object"),
        (EMBED, {}, "input should be"),
        (EMBED, {"input": ["dog", None]}, "input should be"),
        (EMBED, {"input": []}, "from 1 to 2,048"),
        (EMBED, {"input": ["dog"] * 2049}, "from 1 to 2,048"),
        (EMBED, {"input": [1, 2]}, "token ids"),
        (EMBED, {"input": [[1, 2], [3]]}, "token ids"),
        (EMBED, {"input": "\ud83d"}, "surrogate"),
        (EMBED, {"input": "dog", "dimensions": 65}, "at most"),
        *((EMBED, {"input": "dog", "dimensions": n}, "whole number") for n in (0, 1.5, True, "8", np.nan)),
        (EMBED, {"input": "dog", "encoding_format": "int8"}, "encoding_format"),
        (EMBED, {"input": "dog", "input_type": ["query"]}, "input_type"),
        (RERANK, {"documents": ["dog"]}, "query should be"),
        (RERANK, {"query": "a" * 32769, "documents": ["dog"]}, "characters"),
        (RERANK, {"query": "dog", "documents": "dog"}, "documents should be"),
        (RERANK, {"query": "dog", "documents": [{"title": "dog"}]}, "documents should be"),
        (RERANK, {"query": "dog", "documents": [{"text": "\udc00"}]}, "surrogate"),
        (RERANK, {"query": "dog", "documents": ["dog"], "top_n": -1}, "top_n"),
        (RERANK, {"query": "dog", "documents": ["dog"], "return_documents": "no"}, "return_documents"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_a_400(path, body, words):
    assert_error(call(path, body), 400, words)


def test_the_other_routes():
    assert call("/health", method="GET").json == {"status": "ok"}
    assert [model["id"] for model in call("/v1/models", method="GET").json["data"]] == ["tiny", "cross"]
    assert_error(call("/v1/chat/completions"), 404)
    assert_error(call(RERANK, app=App(Embeddings("tiny", ENCODER))), 404, "--rerank")
    answer = call(EMBED, method="GET")
    assert_error(answer, 405)
    assert answer.headers[b"allow"] == b"POST"


def test_a_large_body_is_refused_before_its_end():
    assert_error(call(EMBED, ends=False, content_length=str(body_module.MAX_BYTES + 1)), 413)
    assert_error(call(EMBED, b" " * (body_module.MAX_BYTES + 1), ends=False), 413)


def test_a_stalled_body_is_given_up(monkeypatch):
    monkeypatch.setattr(body_module, "MAX_SECONDS", 0.01)
    assert_error(call(EMBED, b"{", ends=False), 408)


def test_too_many_open_requests_are_refused_until_some_end(monkeypatch):
    monkeypatch.setattr(app_module, "MAX_OPEN_REQUESTS", 2)
    app = new_app()
    assert [answer.status for answer in together(app, EMBED, [{"input": "dog"}] * 3)] == [200, 200, 503]
    assert app.open_requests == 0


def test_without_a_key_a_web_page_is_refused():
    for host in "localhost", "LOCALHOST:80", "[::1]:8000", "[::1]":
        assert call(EMBED, {"input": "dog"}, host=host, content_type="application/json; v=1").status == 200
    for host in "", "page.example:8000", "127.0.0.1.example", "localhost.example":
        assert_error(call(EMBED, {"input": "dog"}, host=host), 403)
    for kind in "", "text/plain", "text/plain; application/json":
        assert_error(call(EMBED, {"input": "dog"}, content_type=kind), 415)


def test_a_key_is_required_on_all_but_health():
    for path in EMBED, RERANK, "/v1/models", "/other":
        for given in "", "Bearer", "Bearer secre", "Basic secret", "Bearer s\xe9cret":
            assert_error(call(path, app=new_app(key="secret"), authorization=given), 401)
    assert call("/health", method="GET", app=new_app(key="secret")).status == 200
    headers = {"authorization": "Bearer secret", "host": "server.example"}
    assert call(EMBED, {"input": "dog"}, app=new_app(key="secret"), **headers).status == 200


def test_a_failure_harms_no_other_request_and_logs_no_text(monkeypatch, caplog):
    encoder = tiny_encoder()
    monkeypatch.setattr(encoder, "encode", lambda texts, **_: np.array([[float(text)] for text in texts]))
    first, failed, last = together(new_app(encoder), EMBED, [{"input": x} for x in ("1", "private", "3")])
    assert (vectors(first).item(), vectors(last).item()) == (1, 3)
    assert_error(failed, 500)
    assert "ValueError" in caplog.text and "private" not in caplog.text
