"""Every sentence objective from one checkpoint at one small budget: python bench/sentence_results.py DATA

Each objective's learning rate is chosen on STS-B dev with the first seed. Only then are the test sets read.
"""

import argparse
import itertools
import multiprocessing
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import tinyct
import uses_results
from harness import print_table
from tinyct.tasks import evaluate_sts

FILES = {
    "simcse": "wiki-sentences/train.txt.gz",
    "consert": "wiki-sentences/train.txt.gz",
    "instance": "wiki-sentences/train.txt.gz",
    "clustering": "wiki-sentences/train.txt.gz",
    "similarity": "mrpc/train.tsv.gz",
    "simcse-supervised": "snli/train-triplets.tsv.gz",
    "sbert-triplet": "snli/train-triplets.tsv.gz",
    "sbert-classify": "snli/train.tsv.gz",
    "sbert-regress": "stsb-en/train.tsv.gz",
}
RATES, SEEDS = (1e-5, 3e-5, 1e-4), (0, 1)
BUDGET = {"batch_size": 32, "max_length": 32, "pooling": "mean"}
USED = "simcse", "simcse-supervised"  # these go on to retrieval, clustering and outliers


def trained(options: argparse.Namespace, objective: str | None, lr: float, seed: int) -> tinyct.Encoder:
    warnings.filterwarnings("ignore", "truncated", tinyct.TinyctWarning)
    encoder = tinyct.Encoder.load(options.model, device=options.device)
    if objective:
        data = options.data / FILES[objective]
        tinyct.train(objective, data, model=encoder, steps=options.steps, lr=lr, seed=seed, **BUDGET)
    return encoder


def on_dev(options: argparse.Namespace, objective: str, lr: float) -> float:
    score = evaluate_sts(trained(options, objective, lr, SEEDS[0]), options.data / "stsb-en/dev.tsv.gz")[
        "spearman"
    ]
    print(f"{objective}, lr {lr:g}: {score:.1f} on dev", file=sys.stderr, flush=True)
    return score


def on_test(
    options: argparse.Namespace, folder: str, objective: str | None, lr: float, seed: int
) -> list[float]:
    encoder = trained(options, objective, lr, seed)
    if objective in USED and seed == SEEDS[0]:
        encoder.save(Path(folder, objective))
    stsb, sick = (evaluate_sts(encoder, options.data / name / "test.tsv.gz") for name in ("stsb-en", "sick"))
    return [stsb["spearman"], sick["spearman"], stsb["alignment"], stsb["uniformity"]]


def cells(runs: list[list[float]]) -> list[str]:
    return [", ".join(f"{x:.{digits}f}" for x in column) for column, digits in zip(zip(*runs), (1, 1, 2, 2))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--objectives", nargs="+", default=list(FILES), choices=FILES)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; a GPU has room for several")
    options = parser.parse_args()
    names = options.objectives

    with (
        multiprocessing.get_context("spawn").Pool(options.jobs) as pool,
        tempfile.TemporaryDirectory() as folder,
    ):
        dev = pool.starmap(partial(on_dev, options), itertools.product(names, RATES), 1)
        rates = np.take(RATES, np.reshape(dev, (len(names), -1)).argmax(axis=1)).tolist()
        runs = [(None, 0, 0), *((name, lr, seed) for name, lr in zip(names, rates) for seed in SEEDS)]
        scores = iter(pool.starmap(partial(on_test, options, folder), runs, 1))
        rows = [["Before training", "", "", *cells([next(scores)])]]
        for name, lr in zip(names, rates):
            rows.append(
                [f"`{name}`", FILES[name].split("/")[0], f"{lr:.0e}", *cells([next(scores) for _ in SEEDS])]
            )
        print_table(["Objective", "Data", "Rate", "STS-B", "SICK", "Alignment", "Uniformity"], rows)

        models = {"Before training": options.model, **{f"`{n}`": Path(folder, n) for n in USED if n in names}}
        uses_results.tables(
            options.data, {n: tinyct.Encoder.load(m, device=options.device) for n, m in models.items()}
        )


if __name__ == "__main__":
    main()
