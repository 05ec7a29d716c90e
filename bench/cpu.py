"""tinyct against PyTorch on the CPU: python bench/cpu.py DATA/stsb-en/test.tsv.gz"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

import encoder_jobs as jobs
from harness import Workers, agreement, print_table, processor

SIDE, REPEATS = 2048, 4  # of the large matrix product that stands for the machine's limit


def product(threads: int):
    """Each thread has a product of its own, which is faster than BLAS's sharing of one."""
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)
    x, y = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    workers = ThreadPoolExecutor(threads)
    return lambda: list(workers.map(lambda _: (x @ y)[0, 0], range(REPEATS * threads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    model, threads, texts = options.model, options.threads, jobs.read_sentences(options.file)

    def compare(named):
        named = named | {"limit": partial(product, threads)}
        with Workers(list(named), pause=0.3) as workers:  # new processes, so that each peak is this job's
            return workers.compare(named, options.rounds, warm=0)

    print(f"{processor()}, {threads} threads, float32")
    print(
        ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "torch", "sentence-transformers"))
    )

    def row(name, results, flops):
        limit = REPEATS * threads * 2 * SIDE**3 / results.pop("limit").median
        gap, ours = agreement(results, 1e-4), results.pop("tinyct")
        best, theirs = min(results.items(), key=lambda item: item[1].median)
        memory = " / ".join(
            f"{x / 2**20:,.0f}" for x in (ours.memory, min(r.memory for r in results.values()))
        )
        speed = f"{theirs.median / ours.median:.2f}"
        return (
            name,
            ours,
            f"{theirs} ({best})",
            speed,
            memory,
            f"{flops / ours.median / limit:.0%} of {limit / 1e9:.0f} GFLOP/s",
            f"{gap:.0e}",
        )

    encoding = {f"batch {n}": partial(jobs.torch_encode, model, texts, threads, n) for n in (32, 64, 128)}
    encoding["tinyct"] = partial(jobs.tinyct_encode, model, texts, threads)
    batches = [texts[start : start + 64] for start in range(0, 256, 64)]
    step = model, batches, 32, threads, "cpu", "float32"
    training = {"tinyct": partial(jobs.tinyct_steps, *step), "eager": partial(jobs.torch_steps, *step)}
    rows = [
        row(f"Encode {len(texts):,} sentences", compare(encoding), jobs.forward_flops(model, texts)),
        # Two views, and a backward pass of twice the forward's arithmetic.
        row(
            "4 SimCSE steps, batch 64, length 32",
            compare(training),
            6 * jobs.forward_flops(model, texts[:256], 32),
        ),
    ]
    print()
    print_table(
        ["Job", "tinyct", "Peer", "Speed-up", "Peak MiB, tinyct / peer", "Of the limit", "Outputs differ"],
        rows,
    )


if __name__ == "__main__":
    main()
