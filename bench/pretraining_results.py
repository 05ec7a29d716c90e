"""Every pretraining objective, from scratch for the same time: python bench/pretraining_results.py DATA

A few steps are timed first, to find how many fill the time, since the learning rate's schedule must know.
"""

import argparse
import gzip
import json
import sys
import time
import warnings
from pathlib import Path

import tinyct
from harness import print_table, processor
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.pretraining import Pretraining
from tinyct.tasks.data import load_examples

NAMES = [name for name, kind in OBJECTIVES.items() if issubclass(kind, Pretraining)]
BUDGET = {"size": "tiny", "batch_size": 16, "max_length": 128, "lr": 2e-3, "dropout": 0}
TRIAL = 21  # steps; three of each of ERNIE 2.0's tasks


def material(data: Path, name: str, split: str) -> list[object]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--objectives", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tinyct.TinyctWarning)

    rows = []
    for name in options.objectives:
        train, test = (material(options.data, name, split) for split in ("train", "test"))
        trial = run(name, train[:8000] + train[-2000:], TRIAL + 2, device=options.device)[1]
        steps = max(round(options.seconds * TRIAL / trial), 3)
        scores, seconds, tokens = run(name, train, steps, eval=test, device=options.device)
        print(name, scores, file=sys.stderr, flush=True)
        first = [f"`{name}`", f"{steps:,} in {seconds:.0f} s", f"{tokens / seconds:,.0f}"]
        for task in (key.removesuffix("_baseline_loss") for key in scores if key.endswith("_baseline_loss")):
            loss, accuracy = (
                [scores[f"{task}_{of}{what}"] for of in ("", "baseline_")] for what in ("loss", "accuracy")
            )
            rows.append([*first, task, "{:.3f} / {:.3f}".format(*loss), "{:.1f} / {:.1f}".format(*accuracy)])
            first = [""] * 3
    print(processor() if options.device == "cpu" else tinyct.backend.gpu_name(), end="\n\n")
    print_table(
        ["Objective", "Steps", "Tokens a second", "Task", "Loss / baseline", "Accuracy / baseline"], rows
    )


if __name__ == "__main__":
    main()
