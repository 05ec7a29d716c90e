"""Every pretraining objective, from scratch for the same time: python bench/pretraining_results.py DATA

A few steps are timed first, to find how many fill the time, since the learning rate's schedule must know.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import time
import warnings
from functools import partial
from pathlib import Path

import tinyct
from harness import print_table, processor
from tinyct.data.examples import load_examples
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.pretraining.base import Pretraining

NAMES = [name for name, kind in OBJECTIVES.items() if issubclass(kind, Pretraining)]
# Chosen on dev. In so short a run, short sequences and a small vocabulary leave the unigram level soonest.
BUDGET = {"size": "tiny", "batch_size": 32, "max_length": 32, "lr": 1e-3, "vocab_size": 2000, "dropout": 0}
TRIAL = 21  # steps; three of each of ERNIE 2.0's tasks


def corpus_of(data: Path, name: str, split: str) -> list[object]:
    """wiki-en; with dailydialog for ERNIE's dialogue, and wikiqa for ERNIE 2.0's relevance."""
    with gzip.open(data / f"wiki-en/{split}.txt.gz", "rt", encoding="utf-8") as file:
        items: list[object] = list(file)
    if name == "ernie":
        with gzip.open(data / f"dailydialog/{split}.jsonl.gz", "rt", encoding="utf-8") as file:
            items += map(json.loads, file)
    if name == "ernie2":
        rows = load_examples(data / f"wikiqa/{split}.tsv.gz", ["labelled pair"])
        items += [dict(zip(("query", "title", "label"), row)) for row in rows]
    return items


def run(name: str, data: list[object], steps: int, **more: object) -> tuple[dict[str, float], float, int]:
    """The last record; and the seconds and the encoder's tokens of all steps but the first and last."""
    objective, clock, tokens = OBJECTIVES[name](), [], [0]
    prepare = objective.prepare

    def counting(examples, keys):
        batch = prepare(examples, keys)
        tokens[0] += sum(len(sample.ids) for sample in batch)
        return batch

    def tick(_):
        clock.append((time.perf_counter(), tokens[0]))

    objective.prepare = counting
    history = tinyct.train(objective, data, steps=steps, save_every=steps, callback=tick, **BUDGET, **more)
    return history[-1], clock[-2][0] - clock[0][0], clock[-2][1] - clock[0][1]


def rows(options: argparse.Namespace, name: str) -> list[list[str]]:
    warnings.simplefilter("ignore", tinyct.TinyctWarning)
    computing = {"device": options.device, "threads": max(os.cpu_count() // options.jobs, 1)}
    train, test = (corpus_of(options.data, name, split) for split in ("train", "test"))
    trial = run(name, train[:8000] + train[-2000:], TRIAL + 2, **computing)[1]
    steps = max(round(options.seconds * TRIAL / trial), 3)
    scores, seconds, tokens = run(name, train, steps, eval=test, **computing)
    found, first = [], [f"`{name}`", f"{steps:,} in {seconds:.0f} s", f"{tokens / seconds:,.0f}"]
    for task in (key.removesuffix("_baseline_loss") for key in scores if key.endswith("_baseline_loss")):
        loss = "{:.3f} / {:.3f}".format(scores[f"{task}_loss"], scores[f"{task}_baseline_loss"])
        accuracy = "{:.1f} / {:.1f}".format(scores[f"{task}_accuracy"], scores[f"{task}_baseline_accuracy"])
        found.append([*([""] * 3 if found else first), task, loss, accuracy])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--objectives", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    options = parser.parse_args()

    print(processor() if options.device == "cpu" else tinyct.backend.gpu_name(), end="\n\n")
    header = ["Objective", "Steps", "Tokens a second", "Task", "Loss / baseline", "Accuracy / baseline"]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        print_table(
            header, (row for some in pool.imap(partial(rows, options), options.objectives) for row in some)
        )


if __name__ == "__main__":
    main()
