"""What int8 or bfloat16 costs in quality, and saves in memory: python bench/precision_results.py DATA"""

import argparse
import multiprocessing
import os
from pathlib import Path

import numpy as np

from encoder_jobs import load_tinyct, read_sentences
from harness import print_table, processor

MODELS = {
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "e5-small": "intfloat/e5-small-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "ModernBERT": "ibm-granite/granite-embedding-small-english-r2",
}
PROMPTS = {"e5-small": {"query_prompt": "query: ", "document_prompt": "passage: "}}
SAMPLE = 300  # sentences, for the cosine and the memory


def measure(name: str, precision: str, options: argparse.Namespace) -> tuple[np.ndarray, list[float]]:
    """The sample's vectors; and the private MiB after encoding it, STS-B's Spearman and Cranfield's nDCG."""
    from tinyct import tasks

    encoder = load_tinyct(MODELS[name], options.threads, precision=precision)
    if encoder.precision != precision:
        raise SystemExit(
            f"this processor has no path for {precision}: TINYCT_KERNELS=off runs the reference op"
        )
    sts = options.data / "stsb-en/test.tsv.gz"
    vectors = encoder.encode(read_sentences(sts)[:SAMPLE], normalize_embeddings=True)
    private = int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1024
    if options.no_tasks:
        return vectors, [private]
    spearman = tasks.evaluate_sts(encoder, sts)["spearman"]
    retrieval = tasks.evaluate_retrieval(encoder, options.data / "cranfield", **PROMPTS.get(name, {}))
    return vectors, [private, spearman, retrieval["ndcg@10"]]


def row(name: str, options: argparse.Namespace) -> list[str]:
    jobs = [(name, precision, options) for precision in (options.precision, "float32")]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (ours, figures), (exact, exact_figures) = pool.starmap(measure, jobs, chunksize=1)
    cosines = (ours * exact).sum(axis=1)
    pairs = (f"{a:.{digits}f} / {b:.{digits}f}" for a, b, digits in zip(figures, exact_figures, (0, 2, 2)))
    return [name, f"{cosines.mean():.5f}", f"{cosines.min():.5f}", *pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--precision", default="int8", choices=["int8", "bfloat16"])
    parser.add_argument("--models", nargs="+", default=[*MODELS], choices=MODELS)
    parser.add_argument("--no-tasks", action="store_true", help="only the cosines and the memory")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    print(f"{processor()}; {options.precision} / float32", end="\n\n")
    header = ["Model", "Mean cosine", "Least cosine", "Private MiB"] + ["STS-B", "Cranfield"] * (
        not options.no_tasks
    )
    print_table(header, (row(name, options) for name in options.models))


if __name__ == "__main__":
    main()
