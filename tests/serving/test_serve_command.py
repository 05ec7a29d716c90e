"""`tinyct serve` starts, refuses to start, and stops."""

import contextlib
import http.client
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from server_process import serving

import tinyct
from helpers import PIXELS, TEXTS, tiny_encoder
from tinyct.serving.body import MAX_BYTES


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.delenv("TINYCT_API_KEY", raising=False)
    monkeypatch.setenv("TINYCT_KERNELS", "off")


def assert_refused(result, words):
    status, out, err = result
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_what_it_refuses_to_start_with(cli, monkeypatch):
    assert_refused(cli("serve absent --port 0 --host 0.0.0.0"), "TINYCT_API_KEY")
    assert_refused(cli("serve model --port 65536"), "port")
    assert_refused(cli("serve model --port 0 --rerank model"), "no cross-encoder")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(cli(f"serve model --port {taken.getsockname()[1]}"), "cannot listen")
    tinyct.train("simclr", PIXELS, steps=0, batch_size=4).model.save("images")
    assert_refused(cli("serve images --port 0"), "reads images")
    monkeypatch.setenv("TINYCT_API_KEY", "cl\xe9")
    assert_refused(cli("serve model --port 0"), "ASCII")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert_refused(cli("serve model --port 0"), "pip install starlette uvicorn")


def post(port, body):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/v1/embeddings?private", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response)


def begin(port, length):
    """Return a connection on which the server has begun to read a request's body."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = "POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {length}\r\nExpect: 100-continue\r\n\r\n".encode())
    assert connection.recv(1024).startswith(b"HTTP/1.1 100")
    return connection


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to handle")
def test_it_serves_many_clients_in_silence_and_finishes_its_work_after_sigterm(tmp_path):
    encoder = tiny_encoder()
    encoder.save(tmp_path / "model")
    body = json.dumps({"input": "private " * 100}).encode()
    with serving(tmp_path / "model") as (process, port):
        for sent in body[:5], body:  # two clients that leave without their answers
            with begin(port, len(body)) as connection:
                connection.sendall(sent)
        assert post(port, (b" " * 2**16 for _ in range(MAX_BYTES // 2**16 + 1)))[0] == 413  # in chunks
        assert post(port, body[:-1])[0] == 400
        with ThreadPoolExecutor(12) as clients:
            answers = list(clients.map(lambda text: post(port, json.dumps({"input": text}))[1], TEXTS * 4))
        vectors = [answer["data"][0]["embedding"] for answer in answers]
        np.testing.assert_allclose(vectors, encoder.encode(TEXTS * 4), atol=1e-5)

        with (
            begin(port, len(body)) as connection,
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as idle,
        ):
            idle.request("GET", "/health")
            idle.getresponse().read()
            process.terminate()
            assert idle.sock.recv(1) == b""  # the server has begun to stop
            connection.sendall(body)
            with connection.makefile("rb") as response:
                assert response.read().startswith(b"HTTP/1.1 200")
        assert process.communicate(timeout=60) == ("", "")
        assert process.returncode == 0
