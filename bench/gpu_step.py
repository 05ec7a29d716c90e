"""A SimCSE step and encoding, of BERT-base on a GPU in bfloat16, against PyTorch at its best.

    python bench/gpu_step.py [--jobs step query sentences passages]

Tokenising is timed. It needs no download. The weights are random, and the texts are from Python's own
docstrings. `--device cpu --size tiny` tries the script without a GPU; its figures mean nothing.
"""

import argparse
import dataclasses
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import encoder_jobs
import gpu_kernels
from harness import Workers, agreement, print_table

BATCH, LENGTH, PASSAGE, STEPS, ROUNDS = 64, 32, 256, 10, 5
WARM_UP = 3  # runs, in which both sides compile and record
TOLERANCE = 2**-5  # on a loss near log(BATCH), and on the values of a unit vector
HEADER = (
    "Job",
    "tinyct",
    "PyTorch",
    "Speed-up",
    "MiB, tinyct / PyTorch",
    "Of the card's peak",
    "Outputs differ",
)
Rows = Iterator[list[object]]


def peer_job(name: str, *arguments: object, **settings: object):
    import gpu_peer  # only in the peer's own process

    return getattr(gpu_peer, name)(*arguments, **settings)


def tinyct_encode(model: str, calls: list[list[str]], length: int, device: str):
    from tinyct import backend

    encoder = encoder_jobs.load_tinyct(model, 4, device, "bfloat16")
    encoder.max_seq_length = length

    def run() -> np.ndarray:
        return np.concatenate([encoder.encode(texts, normalize_embeddings=True) for texts in calls])

    if device == "cuda":
        run.memory = backend.device_module(device).get_default_memory_pool().total_bytes
    return run


class Bench:
    def __init__(self, folder: str, device: str, size: str) -> None:
        from tinyct import Tokenizer
        from tinyct.cli.demo import docstrings
        from tinyct.models.text_encoder import new_encoder
        from tinyct.nn.transformer import Transformer

        docs = list({doc.summary: doc for doc in docstrings(Path(sysconfig.get_path("stdlib")))}.values())
        self.docs = [docs[n] for n in np.random.default_rng(0).permutation(len(docs))]
        tokenizer = Tokenizer.train((f"{doc.summary} {doc.rest}" for doc in docs), 30522)
        encoder = new_encoder(tokenizer, size, PASSAGE, seed=0)
        encoder.transformer = Transformer(dataclasses.replace(encoder.transformer.config, vocab_size=30522))
        encoder.save(folder)
        # tinyct encodes equal sequences once, so each text must have tokens of its own.
        self.texts = list(
            {tuple(tokenizer.encode(doc.summary, LENGTH)): doc.summary for doc in self.docs}.values()
        )
        self.model, self.device = folder, device
        self.peak = peak_rate() if device == "cuda" else np.nan

    def step(self) -> Rows:
        full = [" ".join(words[:LENGTH]) for doc in self.docs if len(words := doc.rest.split()) >= LENGTH]
        for kind, texts, groups in (
            ("sentences", self.texts, (1, 2, 4)),
            (f"texts of {LENGTH} tokens", full, (1,)),
        ):
            batches = [texts[n * BATCH : (n + 1) * BATCH] for n in range(STEPS)]
            job = self.model, batches, LENGTH
            theirs = partial(peer_job, "steps", *job, self.device)
            jobs = {"tinyct": partial(encoder_jobs.tinyct_steps, *job, 4, self.device, "bfloat16")}
            jobs |= {f"compiled, {n} groups": partial(theirs, n, compiled=True) for n in groups}
            jobs["eager, padded"] = partial(theirs, 1, compiled=False)
            # Two views, and a backward pass of twice the forward's arithmetic.
            flops = 6 * encoder_jobs.forward_flops(self.model, texts[: STEPS * BATCH], LENGTH)
            yield self.row(f"A SimCSE step on {BATCH} {kind}", jobs, flops, STEPS)

    def query(self) -> Rows:
        yield self.encode("One query", [[text] for text in self.texts[:100]], LENGTH, (1,))

    def sentences(self) -> Rows:
        yield self.encode(f"{len(self.texts[:4096]):,} sentences", [self.texts[:4096]], LENGTH, (256, 1024))

    def passages(self) -> Rows:
        texts = [" ".join(self.texts[n : n + 64]) for n in range(1024)]
        yield self.encode(f"1,024 passages of {PASSAGE} tokens", [texts], PASSAGE, (64, 256))

    def encode(self, name: str, calls: list[list[str]], length: int, sizes: tuple[int, ...]) -> list[object]:
        job = self.model, calls, length, self.device
        jobs = {"tinyct": partial(tinyct_encode, *job)}
        jobs |= {f"compiled, batch {n}": partial(peer_job, "encode", *job, n, compiled=True) for n in sizes}
        jobs[f"eager, batch {sizes[-1]}"] = partial(peer_job, "encode", *job, sizes[-1], compiled=False)
        flops = encoder_jobs.forward_flops(self.model, [text for texts in calls for text in texts], length)
        return self.row(name, jobs, flops, len(calls))

    def row(self, name: str, jobs: dict[str, partial], flops: float, count: int) -> list[object]:
        """Compare with the fastest of PyTorch's settings. A run has `flops` in all, in `count` calls."""
        with Workers(list(jobs)) as workers:  # new processes, so that each peak is this job's
            results = workers.compare(jobs, ROUNDS, WARM_UP)
        gap = agreement(results, TOLERANCE)
        for result in results.values():
            result.seconds = [seconds / count for seconds in result.seconds]
        ours = results.pop("tinyct")
        setting, theirs = min(results.items(), key=lambda item: item[1].median)
        memory = f"{ours.memory / 2**20:,.0f} / {theirs.memory / 2**20:,.0f}"
        shares = " / ".join(f"{flops / count / side.median / self.peak:.0%}" for side in (ours, theirs))
        return [
            name,
            ours,
            f"{theirs} ({setting})",
            f"{theirs.median / ours.median:.2f}",
            memory,
            shares,
            f"{gap:.0e}",
        ]


def peak_rate() -> float:
    """Return the FLOP/s of a large bfloat16 matrix product on this card."""
    with Workers(["product"]) as workers:
        result = workers.compare({"product": partial(gpu_kernels.large_product, "bfloat16")}, ROUNDS)[
            "product"
        ]
    return gpu_kernels.PRODUCTS * 2 * 8192**3 / result.median


def main() -> None:
    jobs = ["step", "query", "sentences", "passages"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", default="base")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.device, options.size)
        print(f"The card's peak, a large bfloat16 product: {bench.peak / 1e12:.0f} TFLOP/s.\n")
        print_table(HEADER, (row for job in options.jobs for row in getattr(bench, job)()))


if __name__ == "__main__":
    main()
