"""ModernBERT against sentence-transformers, and a Llama against transformers: python bench/modern.py DATA

Both checkpoints are stored in bfloat16, which the peers would compute in. All sides are held to float32.
"""

import argparse
import os
from functools import partial
from importlib.metadata import version
from pathlib import Path

from encoder_jobs import load_tinyct, load_torch, read_sentences, tinyct_encode
from harness import Workers, agreement, print_table, processor
from language import tinyct_generate, torch_generate

ENCODER, DECODER = "ibm-granite/granite-embedding-small-english-r2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The history of the printing press begins in the city of Mainz, where"


def torch_encode(texts: list[str], threads: int, batch_size: int, length: int):
    encoder = load_torch(ENCODER, threads).float()
    encoder.max_seq_length = length
    return lambda: encoder.encode(texts, batch_size=batch_size)


def tinyct_long(text: str, threads: int, length: int):
    encoder = load_tinyct(ENCODER, threads)
    encoder.max_seq_length = length
    assert len(encoder.tokenizer.encode(text)) >= length, "the text is too short"
    return lambda: encoder.encode([text])


def row(title: str, jobs: dict[str, partial], rounds: int, tolerance: float) -> list[object]:
    """The run that checks the outputs also warms up. Of the peer's settings, the fastest counts."""
    with Workers(list(jobs), pause=0.3) as workers:
        results = workers.compare(jobs, rounds, warm=0)
    gap = agreement(results, tolerance)
    ours, *peers = results.values()
    theirs = min(peers, key=lambda result: result.median)
    memory = f"{ours.memory / 2**20:,.0f} / {theirs.memory / 2**20:,.0f}"
    return [title, ours, theirs, f"{theirs.median / ours.median:.2f}", memory, f"{gap:.0e}"]


def generate(options: argparse.Namespace, texts: list[str]) -> list[object]:
    settings = DECODER, options.threads, PROMPT, options.tokens
    jobs = {job.__name__: partial(job, *settings) for job in (tinyct_generate, torch_generate)}
    return row(f"SmolLM2-135M, {options.tokens} greedy tokens", jobs, 5, 0)


def sentences(options: argparse.Namespace, texts: list[str]) -> list[object]:
    texts = texts[: options.sentences]
    jobs = {"tinyct": partial(tinyct_encode, ENCODER, texts, options.threads)}
    for size in 16, 32:
        jobs[f"batches of {size}"] = partial(torch_encode, texts, options.threads, size, options.length)
    return row(f"ModernBERT, {len(texts):,} sentences", jobs, 3, 1e-4)


def long(options: argparse.Namespace, texts: list[str]) -> list[object]:
    text = " ".join(texts[: options.length // 8])
    jobs = {
        "tinyct": partial(tinyct_long, text, options.threads, options.length),
        "torch": partial(torch_encode, [text], options.threads, 1, options.length),
    }
    return row(f"ModernBERT, one text of {options.length:,} tokens", jobs, 1, 1e-4)


def main() -> None:
    jobs = {job.__name__: job for job in (generate, sentences, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--jobs", nargs="+", default=[*jobs], choices=jobs)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--tokens", type=int, default=50, help="to generate")
    parser.add_argument("--sentences", type=int, default=400)
    parser.add_argument("--length", type=int, default=8192, help="of the long text")
    options = parser.parse_args()
    texts = read_sentences(options.data / "stsb-en/test.tsv.gz")
    peers = ", ".join(
        f"{name} {version(name)}" for name in ("torch", "transformers", "sentence-transformers")
    )
    print(f"{processor()}, {options.threads} threads; {peers}", end="\n\n")
    header = ["Job", "tinyct", "Baseline", "Speed-up", "Peak MiB, tinyct / baseline", "Largest difference"]
    print_table(header, (jobs[job](options, texts) for job in options.jobs))


if __name__ == "__main__":
    main()
