"""Every sentence objective from one checkpoint at one small budget: python bench/sentence_results.py DATA

Each objective's learning rate is chosen on STS-B dev with the first seed. Only then are the test sets read.
"""

import argparse
import multiprocessing
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import tinyct
import uses_results
from harness import print_table
from tinyct.data.examples import load_scored_pairs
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
RATES, SEEDS = (3e-5, 1e-4), (0, 1)
BUDGET = {"batch_size": 16, "max_length": 32, "pooling": "mean"}
USED = "simcse", "simcse-supervised"  # these go on to retrieval, clustering and outliers


def trained(options: argparse.Namespace, objective: str, lr: float, seed: int) -> tinyct.Encoder:
    encoder, data = load(options), options.data / FILES[objective]
    tinyct.train(objective, data, model=encoder, steps=options.steps, lr=lr, seed=seed, **BUDGET)
    return encoder


def load(options: argparse.Namespace) -> tinyct.Encoder:
    warnings.filterwarnings("ignore", "truncated", tinyct.TinyctWarning)
    threads = max(os.cpu_count() // options.jobs, 1)
    return tinyct.Encoder.load(options.model, device=options.device, threads=threads)


def on_sample(options: argparse.Namespace, encoder: tinyct.Encoder, name: str) -> float:
    return evaluate_sts(encoder, load_scored_pairs(options.data / name)[:: options.every])["spearman"]


def on_test(options: argparse.Namespace, encoder: tinyct.Encoder) -> list[float]:
    stsb = evaluate_sts(encoder, options.data / "stsb-en/test.tsv.gz")
    return [
        stsb["spearman"],
        on_sample(options, encoder, "sick/test.tsv.gz"),
        stsb["alignment"],
        stsb["uniformity"],
    ]


def cells(*runs: list[float]) -> list[str]:
    return [", ".join(f"{x:.{digits}f}" for x in column) for column, digits in zip(zip(*runs), (1, 1, 2, 2))]


def row(options: argparse.Namespace, folder: str, objective: str | None) -> list[str]:
    if objective is None:
        return ["Before training", "", "", *cells(on_test(options, load(options)))]
    tried = {lr: trained(options, objective, lr, SEEDS[0]) for lr in RATES}
    lr = max(RATES, key=lambda lr: on_sample(options, tried[lr], "stsb-en/dev.tsv.gz"))
    if objective in USED:
        tried[lr].save(Path(folder, objective))
    encoders = [tried[lr], *(trained(options, objective, lr, seed) for seed in SEEDS[1:])]
    scores = cells(*(on_test(options, encoder) for encoder in encoders))
    return [f"`{objective}`", FILES[objective].split("/")[0], f"{lr:.0e}", *scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--objectives", nargs="+", default=list(FILES), choices=FILES)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--every", type=int, default=3, help="take one pair in so many, of dev and of SICK")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    options = parser.parse_args()
    names = options.objectives

    with tempfile.TemporaryDirectory() as folder:
        with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
            rows = pool.imap(partial(row, options, folder), [None, *names])
            print_table(["Objective", "Data", "Rate", "STS-B", "SICK", "Alignment", "Uniformity"], rows)
        models = {"Before training": options.model, **{f"`{n}`": Path(folder, n) for n in USED if n in names}}
        encoders = {name: tinyct.Encoder.load(model, device=options.device) for name, model in models.items()}
        uses_results.tables(options.data, encoders)


if __name__ == "__main__":
    main()
