"""The rate of `tinyct serve` against that of `encode` on a list: python bench/serve.py DATA

Each client sends one sentence of STS-B, waits for its vector, and sends the next. The clients share the
machine with the server, so they write prepared bytes to open connections, and the answers are parsed and
checked against `encode` only after the clock has stopped.
"""

import argparse
import asyncio
import base64
import json
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from encoder_jobs import read_sentences
from harness import Result, Workers, agreement, print_table, processor

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FORMATS = "base64", "float"  # OpenAI's client asks for the first
HEAD = "POST /v1/embeddings HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"


def encode_job(model: str, threads: int, texts: list[str]):
    import tinyct

    return partial(tinyct.Encoder.load(model, threads=threads).encode, texts)


def as_request(text: str, encoding_format: str) -> bytes:
    body = json.dumps({"input": text, "encoding_format": encoding_format})
    return f"{HEAD}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def as_vector(answer: bytes) -> np.ndarray:
    vector = json.loads(answer)["data"][0]["embedding"]
    return np.frombuffer(base64.b64decode(vector), "<f4") if isinstance(vector, str) else np.array(vector)


async def send_all(port: int, requests: list[bytes], clients: int) -> tuple[float, np.ndarray]:
    """Return the seconds that the requests took, and their vectors."""
    answers = [b""] * len(requests)
    waiting = enumerate(requests)

    async def client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for n, request in waiting:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            answers[n] = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        writer.close()

    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(clients)]
    start = time.perf_counter()
    await asyncio.gather(*(client(*connection) for connection in connections))
    seconds = time.perf_counter() - start
    return seconds, np.array([as_vector(answer) for answer in answers])


def measure(options: argparse.Namespace, texts: list[str], workers: Workers, port: int) -> dict[str, Result]:
    """Time `encode` and the server in turns."""
    job = partial(encode_job, options.model, options.threads, texts)
    results: dict[str, Result] = {}
    for _ in range(options.rounds):
        batch = workers.compare({"encode": job}, rounds=1, warm=0)["encode"]  # after an untimed run
        results.setdefault("encode", Result(batch.output)).seconds += batch.seconds
        for name in FORMATS:
            requests = [as_request(text, name) for text in texts]
            seconds, vectors = asyncio.run(send_all(port, requests, options.clients))
            agreement({"encode": batch, name: Result(vectors)}, 1e-4)
            results.setdefault(f"serve, {name}", Result(vectors)).seconds.append(seconds)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=MINILM)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--texts", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    texts = read_sentences(options.data / "stsb-en/test.tsv.gz")[: options.texts]
    command = [
        sys.executable,
        "-m",
        "tinyct",
        "serve",
        options.model,
        "--port=0",
        f"--threads={options.threads}",
    ]
    os.environ.pop("TINYCT_API_KEY", None)
    with (
        Workers(["encode"]) as workers,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
    ):
        try:
            while not (line := server.stderr.readline()).startswith("tinyct: serving"):
                if not line:
                    sys.exit("the server did not start")
                sys.stderr.write(line)
            results = measure(options, texts, workers, int(line.rpartition(":")[2]))
        finally:
            server.terminate()
    print(f"{processor()}, {options.threads} threads, {options.clients} clients", end="\n\n")
    print_table(
        [f"{len(texts):,} sentences", "Time", "Sentences a second", "Of encode's rate"],
        (
            [name, r, f"{len(texts) / r.median:,.0f}", f"{results['encode'].median / r.median:.2f}"]
            for name, r in results.items()
        ),
    )


if __name__ == "__main__":
    main()
