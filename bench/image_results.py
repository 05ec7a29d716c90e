"""The seven methods for images at one small budget: python bench/image_results.py DATA

Nothing is tuned on the test set. Each run has one core, and two go at a time.
"""

import argparse
import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table, processor

METHODS = {name: (name, {}) for name in ("simclr", "simclr2", "moco", "byol", "cpc", "amdim", "yadim")}
METHODS["simclr2,queue=0"] = "simclr2", {"queue": 0}


def scores(data: Path, encode) -> list[str]:
    """The last would show a collapse: how many principal axes hold 90% of the vectors' variance."""
    train, test = (np.load(data / f"cifar10/{split}.npz") for split in ("train", "test"))
    known, unknown = encode(train["images"]), encode(test["images"])
    found = tinyct.tasks.probe(known, train["labels"].tolist(), unknown, test["labels"].tolist())
    variances = np.cumsum(np.linalg.svd(unknown - unknown.mean(axis=0), compute_uv=False) ** 2)
    return [
        f"{found['linear']:.1f}",
        f"{found['knn']:.1f}",
        str(np.searchsorted(variances, 0.9 * variances[-1]) + 1),
    ]


def run(options: argparse.Namespace, job: tuple[str, dict]) -> list[str]:
    name, settings = job
    with tinyct.backend.threads(1):
        if name == "pixels":
            return scores(options.data, lambda x: x.reshape(len(x), -1) / 255 - 0.5)
        settings = {"epochs": options.epochs, "device": options.device} | settings
        model = tinyct.train(name, options.data / "cifar10/train.npz", **settings).model
        return scores(options.data, model.encode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--methods", nargs="+", default=[*METHODS], choices=METHODS)
    options = parser.parse_args()
    runs = [METHODS[name] for name in options.methods]
    jobs = [(name, settings | more) for name, settings in runs for more in ({}, {"epochs": 0})]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        found = iter(pool.map(partial(run, options), [*jobs, ("pixels", {})], chunksize=1))

    print(f"{processor()}, {options.epochs} epochs", end="\n\n")
    rows = [[f"`{name}`", *next(found), ", ".join(next(found)[:2])] for name in options.methods]
    header = ["Method", "Linear", "kNN", "Axes", "Untrained: linear, kNN"]
    print_table(header, [*rows, ["Raw pixels", *next(found), ""]])


if __name__ == "__main__":
    main()
