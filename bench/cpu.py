"""tinyct against ONNX Runtime, OpenVINO and PyTorch on the CPU: python bench/cpu.py DATA"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

import encoder_jobs
import training_jobs
from harness import Result, Workers, agreement, print_table, processor

SIDE, REPEATS = 2048, 4  # of the large matrix product that stands for the machine's limit
MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
ONNX, BERT = "Xenova/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
HEADER = (
    "Job",
    "tinyct",
    "Baseline",
    "Speed-up",
    "Peak MiB, tinyct / baseline",
    "Of peak GEMM",
    "Outputs differ",
)
# Two libraries round differently. How close each precision is to float32 is precision_results.py's subject.
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.05, "int8": 0.1}
JOBS = {"int8": ["encode", "passages", "single"], "bfloat16": ["encode", "passages", "simcse", "base"]}
Rows = Iterator[list[object]]


def product(threads: int, precision: str):
    """Each thread has a product of its own, which is faster than sharing one.

    In float32 it is BLAS's. NumPy has none in the other precisions, so there it is tinyct's own.
    """
    import threadpoolctl

    from tinyct import Tensor, backend
    from tinyct.autograd.low_precision import Int8Linear, bfloat16_linear

    threadpoolctl.threadpool_limits(1)
    x, y = map(Tensor, np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32))
    multiply = {"float32": Tensor.__matmul__, "bfloat16": bfloat16_linear}.get(precision) or Int8Linear(y)

    def one(_: int) -> float:
        with backend.threads(1):
            return multiply(x, y).data[0, 0]

    workers = ThreadPoolExecutor(threads)
    return lambda: list(workers.map(one, range(REPEATS * threads)))


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.data, self.threads, self.rounds = options.data, options.threads, options.rounds
        self.compiled, self.precision = options.compile, options.precision
        self.texts = encoder_jobs.read_sentences(self.data / "stsb-en/test.tsv.gz")

    def encode(self) -> Rows:
        return self.against_onnx(f"Encode {len(self.texts):,} sentences", self.texts, (8, 16, 32))

    def passages(self) -> Rows:
        passages = [" ".join(self.texts[n::64]) for n in range(64)]
        return self.against_onnx("Encode 64 passages of 256 tokens", passages, (1, 2, 8))

    def single(self) -> Rows:
        return self.against_onnx(
            "200 sentences, one at a time", self.texts[:200], (1,), encoder_jobs.tinyct_singly
        )

    def against_onnx(
        self, name: str, texts: list[str], sizes: tuple, ours=encoder_jobs.tinyct_encode
    ) -> Rows:
        peer = "OpenVINO" if self.precision == "bfloat16" else "ONNX Runtime"
        theirs = partial(encoder_jobs.onnx_encode, ONNX, texts, self.threads, precision=self.precision)
        jobs = {f"{peer}, batch {n}": partial(theirs, n) for n in sizes}
        if self.precision == "int8":
            jobs |= {
                f"OpenVINO, batch {n}": partial(theirs, n, openvino_int8=self.openvino_int8) for n in sizes
            }
        jobs["tinyct"] = partial(ours, MINILM, texts, self.threads, self.precision)
        exact = (
            None if self.precision == "float32" else encoder_jobs.tinyct_encode(MINILM, texts, self.threads)()
        )
        return self.rows(name, jobs, encoder_jobs.forward_flops(MINILM, texts), exact=exact)

    @cached_property
    def openvino_int8(self) -> Path:
        """It is calibrated on 300 sentences of the training split, and timed on the test split."""
        self.folder = tempfile.TemporaryDirectory()
        path = Path(self.folder.name, "model.xml")
        texts = encoder_jobs.read_sentences(self.data / "stsb-en/train.tsv.gz")[:300]
        encoder_jobs.quantize_for_openvino(ONNX, texts, path)
        return path

    def torch(self) -> Rows:
        return self.against_torch("1,000 sentences", encoder_jobs.tinyct_encode)

    def numpy(self) -> Rows:
        return self.against_torch("1,000 sentences, NumPy alone", encoder_jobs.numpy_encode)

    def against_torch(self, name: str, ours) -> Rows:
        job = MINILM, self.texts[:1000], self.threads
        jobs = {
            f"sentence-transformers, batch {n}": partial(encoder_jobs.torch_encode, *job, n) for n in (32, 64)
        }
        jobs["tinyct"] = partial(ours, *job)
        return self.rows(name, jobs, encoder_jobs.forward_flops(*job[:2]))

    def simcse(self, model: str = MINILM, size: int = 64, steps: int = 4) -> Rows:
        """On whole sentences; and on texts that are all cut to one length."""
        name = f"{steps} SimCSE steps, {'MiniLM' if model == MINILM else 'BERT-base'}, {size}"
        sentences = self.texts[: size * steps]
        yield from self.steps(f"{name} sentences", model, sentences, size, length=128, ragged=True)
        joined = [" ".join(self.texts[n::512]) for n in range(size * steps)]
        yield from self.steps(f"{name} texts of 16 tokens", model, joined, size, length=16, ragged=False)

    def steps(self, name: str, model: str, texts: list[str], size: int, length: int, ragged: bool) -> Rows:
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        job = model, batches, length, self.threads
        ours = {"tinyct": partial(encoder_jobs.tinyct_steps, *job, "cpu", self.precision)}
        theirs = partial(encoder_jobs.torch_steps, *job, self.precision)
        # Two views, and a backward pass of twice the forward's arithmetic.
        flops = 6 * encoder_jobs.forward_flops(model, texts, length)
        settings = encoder_jobs.torch_settings(ragged)
        eager = {f"PyTorch, {setting}": partial(theirs, groups) for setting, groups in settings.items()}
        yield from self.rows(name, ours | eager, flops, also="PyTorch, padded")
        if self.compiled:  # apart from the others: one more BERT-base in training takes gigabytes
            setting = "4 groups" if ragged else "one length"
            compiled = {f"`torch.compile`, {setting}": partial(theirs, settings[setting], compiled=True)}
            yield from self.rows(name, ours | compiled, flops)

    def base(self) -> Rows:
        return self.simcse(BERT, 64, 2)

    def scaling(self) -> None:
        """Each is encoded once, after a warm-up, so that the peak holds one output."""
        texts = encoder_jobs.read_sentences(self.data / "wiki-sentences/train.txt.gz")
        texts = [" ".join(text.split()[:8]) for text in texts]

        def row(count: int) -> list[object]:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak = pool.apply(encoder_jobs.tinyct_once, (MINILM, texts, count, self.threads))
            return [f"{count:,}", f"{seconds:.1f}", f"{peak / 2**20:.0f}", f"{count * 384 * 4 / 2**20:.0f}"]

        print_table(["Texts of eight words", "Seconds", "Peak MiB", "MiB of output"], map(row, (4500, 45000)))

    def mlm(self) -> Rows:
        ids, labels = training_jobs.masked_batch(DISTILBERT, self.texts, 8, 128)
        job = DISTILBERT, ids, labels, self.threads
        jobs = {"tinyct": partial(training_jobs.tinyct_mlm, *job)}
        jobs["transformers"] = partial(training_jobs.torch_mlm, *job)
        body = encoder_jobs.forward_flops(DISTILBERT, [" ".join(self.texts)] * 8, 128)
        head = 2 * (labels >= 0).sum() * 768 * (768 + 30522)
        return self.rows("An MLM step, DistilBERT, 8 x 128 tokens", jobs, 3 * (body + head))

    def nt_xent(self, rows: int = 8192) -> Rows:
        jobs = {"tinyct": partial(training_jobs.tinyct_nt_xent, rows, self.threads)}
        jobs["dense"] = partial(training_jobs.torch_nt_xent, rows, self.threads)
        return self.rows(f"NT-Xent, {rows:,} x 128, with gradient", jobs, 5 * rows**2 * training_jobs.WIDTH)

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

    def rows(
        self,
        name: str,
        jobs: dict[str, partial],
        flops: float,
        also: str | None = None,
        exact: np.ndarray | None = None,
    ) -> Rows:
        """One for each peer, at the best of its settings. The job named `also` has a row in any case.

        A peer's job is named "peer, setting". Given the `exact` unit vectors, each side's mean cosine with
        them is shown.
        """
        results = self.compare(jobs | {"limit": partial(product, self.threads, self.precision)}, self.rounds)
        limit = REPEATS * self.threads * 2 * SIDE**3 / results.pop("limit").median
        gap, ours = agreement(results, TOLERANCES[self.precision]), results.pop("tinyct")
        share = f"{flops / ours.median / limit:.0%} of {limit / 1e9:.0f} GFLOP/s"
        peers = itertools.groupby(results, lambda job: job.split(",")[0])
        shown = [min(settings, key=lambda job: results[job].median) for _, settings in peers]
        if also in results and also not in shown:
            shown.append(also)
        for job in shown:
            theirs = results[job]
            memory = f"{ours.memory / 2**20:,.0f} / {theirs.memory / 2**20:,.0f}"
            speed_up = f"{theirs.median / ours.median:.2f}"
            difference = f"{gap:.0e}"
            if exact is not None:
                difference = "cosine " + " / ".join(
                    f"{(x.output * exact).sum(axis=1).mean():.4f}" for x in (ours, theirs)
                )
            yield [name, ours, f"{theirs} ({job})", speed_up, memory, share, difference]


def path_of(precision: str) -> str:
    from tinyct import backend

    if precision == "float32":
        return precision
    path = backend.precision_path(precision)
    if path.startswith("float32"):
        raise SystemExit(f"in {precision} tinyct would run in {path}")
    return f"{precision} by {path}"


def main() -> None:
    timed = ["encode", "passages", "single", "torch", "numpy", "simcse", "base", "mlm", "nt_xent"]
    others = ["scaling", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--jobs", nargs="+", choices=timed + others)
    parser.add_argument("--precision", default="float32", choices=TOLERANCES)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True, help="needs g++")
    options = parser.parse_args()
    possible = JOBS.get(options.precision, timed + others)
    options.jobs = options.jobs or possible
    if not {*options.jobs} <= {*possible}:
        parser.error(f"the jobs in {options.precision} are {', '.join(possible)}")
    print(f"{processor()}, {options.threads} threads, {path_of(options.precision)}")
    print(
        *(
            f"{name} {version(name)}"
            for name in ("numpy", "numba", "onnxruntime", "openvino", "torch", "sentence-transformers")
        ),
        sep=", ",
        end="\n\n",
    )
    bench = Bench(options)
    if chosen := [job for job in timed if job in options.jobs]:
        print_table(HEADER, (row for job in chosen for row in getattr(bench, job)()))
    for job in (job for job in others if job in options.jobs):
        getattr(bench, job)()


if __name__ == "__main__":
    main()
