"""tinyct against PyTorch on the CPU: python bench/cpu.py DATA"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

import encoder_jobs
import training_jobs
from harness import Result, Workers, agreement, print_table, processor

SIDE, REPEATS = 2048, 4  # of the large matrix product that stands for the machine's limit
MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
HEADER = "Job", "tinyct", "Peer", "Speed-up", "Peak MiB, tinyct / peer", "Of the limit", "Outputs differ"


def product(threads: int):
    """Each thread has a product of its own, which is faster than BLAS's sharing of one."""
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)
    x, y = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    workers = ThreadPoolExecutor(threads)
    return lambda: list(workers.map(lambda _: (x @ y)[0, 0], range(REPEATS * threads)))


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.data, self.threads, self.rounds = options.data, options.threads, options.rounds
        self.texts = encoder_jobs.read_sentences(self.data / "stsb-en/test.tsv.gz")

    def encode(self) -> list[object]:
        job = MINILM, self.texts, self.threads
        jobs = {f"batch {n}": partial(encoder_jobs.torch_encode, *job, n) for n in (32, 64, 128)}
        jobs["tinyct"] = partial(encoder_jobs.tinyct_encode, *job)
        flops = encoder_jobs.forward_flops(MINILM, self.texts)
        return self.row(f"Encode {len(self.texts):,} sentences, MiniLM", jobs, flops)

    def simcse(self) -> list[object]:
        batches = [self.texts[start : start + 64] for start in range(0, 256, 64)]
        job = MINILM, batches, 32, self.threads, "cpu", "float32"
        jobs = {"tinyct": partial(encoder_jobs.tinyct_steps, *job)}
        jobs["eager"] = partial(encoder_jobs.torch_steps, *job)
        # Two views, and a backward pass of twice the forward's arithmetic.
        flops = 6 * encoder_jobs.forward_flops(MINILM, self.texts[:256], 32)
        return self.row("4 SimCSE steps, MiniLM, batch 64, length 32", jobs, flops)

    def mlm(self) -> list[object]:
        ids, labels = training_jobs.masked_batch(DISTILBERT, self.texts, 8, 128)
        job = DISTILBERT, ids, labels, self.threads
        jobs = {"tinyct": partial(training_jobs.tinyct_mlm, *job)}
        jobs["transformers"] = partial(training_jobs.torch_mlm, *job)
        body = encoder_jobs.forward_flops(DISTILBERT, [" ".join(self.texts)] * 8, 128)
        head = 2 * (labels >= 0).sum() * 768 * (768 + 30522)
        return self.row("An MLM step, DistilBERT, 8 x 128 tokens", jobs, 3 * (body + head))

    def nt_xent(self, rows: int = 8192) -> list[object]:
        jobs = {"tinyct": partial(training_jobs.tinyct_nt_xent, rows, self.threads)}
        jobs["dense"] = partial(training_jobs.torch_nt_xent, rows, self.threads)
        return self.row(f"NT-Xent, {rows:,} x 128, with gradient", jobs, 5 * rows**2 * training_jobs.WIDTH)

    def memory(self) -> None:
        texts = encoder_jobs.read_sentences(self.data / "stsb-en/train.tsv.gz")
        batch = partial(training_jobs.tinyct_batch, MINILM, texts, threads=self.threads)
        jobs = {
            "NT-Xent, 65,536 x 128, with gradient": partial(
                training_jobs.tinyct_nt_xent, 65536, self.threads
            ),
            "SimCSE on MiniLM, batch 64": partial(batch, 64, 4),
            "SimCSE on MiniLM, batch 4,096": partial(batch, 4096, 1),
        }
        peaks = {name: self.compare({name: job}, 1)[name].memory for name, job in jobs.items()}
        print_table(["Job", "Peak MiB"], [[name, f"{peak / 2**20:,.0f}"] for name, peak in peaks.items()])

    def compare(self, jobs: dict[str, partial], rounds: int) -> dict[str, Result]:
        with Workers(list(jobs), pause=0.3) as workers:  # new processes, so that each peak is this job's
            return workers.compare(jobs, rounds, warm=0)

    def row(self, name: str, jobs: dict[str, partial], flops: float) -> list[object]:
        results = self.compare(jobs | {"limit": partial(product, self.threads)}, self.rounds)
        limit = REPEATS * self.threads * 2 * SIDE**3 / results.pop("limit").median
        gap, ours = agreement(results, 1e-4), results.pop("tinyct")
        best, theirs = min(results.items(), key=lambda item: item[1].median)
        memory = f"{ours.memory / 2**20:,.0f} / {min(r.memory for r in results.values()) / 2**20:,.0f}"
        share = f"{flops / ours.median / limit:.0%} of {limit / 1e9:.0f} GFLOP/s"
        return [
            name,
            ours,
            f"{theirs} ({best})",
            f"{theirs.median / ours.median:.2f}",
            memory,
            share,
            f"{gap:.0e}",
        ]


def main() -> None:
    timed = ["encode", "simcse", "mlm", "nt_xent"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--jobs", nargs="+", default=[*timed, "memory"], choices=[*timed, "memory"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{processor()}, {options.threads} threads, float32")
    print(
        *(f"{name} {version(name)}" for name in ("numpy", "numba", "torch", "sentence-transformers")),
        sep=", ",
        end="\n\n",
    )
    bench = Bench(options)
    if chosen := [job for job in timed if job in options.jobs]:
        print_table(HEADER, (getattr(bench, job)() for job in chosen))
    if "memory" in options.jobs:
        bench.memory()


if __name__ == "__main__":
    main()
