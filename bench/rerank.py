"""A cross-encoder on WikiQA's test pairs, against sentence-transformers: python bench/rerank.py DATA"""

import argparse
import gzip
import os
from functools import partial
from pathlib import Path

import numpy as np

from harness import Workers, agreement, print_table, processor

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


def read_pairs(path: Path, count: int) -> list[tuple[str, ...]]:
    """A random sample, without the repeats that tinyct would score only once."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        pairs = list(dict.fromkeys(tuple(line.split("\t")[1:3]) for line in list(file)[1:]))
    return [pairs[n] for n in np.random.default_rng(0).permutation(len(pairs))[:count]]


def tinyct_predict(pairs: list[tuple[str, ...]], threads: int):
    import tinyct

    model = tinyct.CrossEncoder.load(MODEL, threads=threads)
    return lambda: model.predict(pairs)


def torch_predict(pairs: list[tuple[str, ...]], threads: int, batch_size: int):
    """Its own `predict` sorts by characters. Batches sorted by tokens, untimed, have less padding."""
    import torch
    import transformers
    from sentence_transformers import CrossEncoder

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    model = CrossEncoder(MODEL, device="cpu")
    order = np.argsort([len(model.tokenizer(*pair)["input_ids"]) for pair in pairs])
    batches = [order[start : start + batch_size] for start in range(0, len(pairs), batch_size)]

    def run():
        scores = np.empty(len(pairs), np.float32)
        for batch in batches:
            scores[batch] = model.predict([pairs[n] for n in batch], batch_size=batch_size)
        return scores

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds wikiqa/")
    parser.add_argument("--pairs", type=int, default=256)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    pairs = read_pairs(options.data / "wikiqa/test.tsv.gz", options.pairs)
    jobs = {"tinyct": partial(tinyct_predict, pairs, options.threads)}
    for size in options.batch_sizes:
        jobs[f"sentence-transformers, batch {size}"] = partial(torch_predict, pairs, options.threads, size)
    with Workers(list(jobs), pause=0.3) as workers:
        results = workers.compare(jobs, options.rounds, warm=0)
    gap = agreement(results, 1e-3)
    ours = results["tinyct"]
    print(f"{processor()}, {options.threads} threads, float32")
    print(f"{MODEL} on {len(pairs):,} pairs; the scores differ by {gap:.0e}\n")
    print_table(
        ["Library", "Time", "Pairs a second", "Ratio to tinyct's time", "Peak MiB"],
        (
            [name, x, f"{len(pairs) / x.median:.0f}", f"{x.median / ours.median:.2f}", x.memory // 2**20]
            for name, x in sorted(results.items(), key=lambda item: item[1].median)
        ),
    )


if __name__ == "__main__":
    main()
