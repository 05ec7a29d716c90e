"""What the claims' scripts share: run a method and its controls with several seeds, and print the verdicts.

An arm is the method, or one of its controls. verdict.py says how the arms' figures are judged.
"""

import argparse
import copy
import functools
import json
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import tinyct
import verdict
from verdict import CHANCE, Claim, Table

sys.path.append(str(Path(__file__).parents[1]))
import common

MORE_SEEDS = 5  # where the first seeds cannot decide
FIGURES = Path(__file__).with_name("figures")  # what docs/claims.md is made from, by page.py
Figures = dict[str, float]  # by measure
Run = Callable[[argparse.Namespace, Any, int], Figures]  # takes the options, an arm and a seed


def start(description: str | None, **more: str | None) -> argparse.Namespace:
    """Parse the flags. Each of `more` is a further flag and its default, or with None a required file."""
    parser = common.new_parser(description)
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=3, metavar="N")
    parser.add_argument("--record", action="store_true", help="keep the figures, for docs/claims.md")
    for name, default in more.items():
        parser.add_argument(name if default is None else f"--{name}", default=default)
    return parser.parse_args()


def train(options: argparse.Namespace, objective: Any, data: Any, seed: int, steps: int, **more: Any) -> Any:
    return tinyct.train(objective, data, seed=seed, steps=min(steps, 2) if options.quick else steps, **more)


def held_out(model: Any, objective: Any, documents: Any, **settings: Any) -> Figures:
    """Return a model's scores on an objective's tasks, with no training."""
    (scores,) = tinyct.train(
        objective, documents, model=copy.deepcopy(model), steps=0, eval=documents, **settings
    )
    return scores


def sized(options: argparse.Namespace, count: int) -> int:
    return min(count, 24) if options.quick else count


def compare(
    options: argparse.Namespace, run: Run, arms: dict[str, Any], claims: list[Claim], chance: Figures
) -> None:
    table: Table = {name: {} for name in arms}
    table[CHANCE] = {measure: [rounded(figure)] for measure, figure in chance.items()}
    seeds = 1 if options.quick else options.seeds
    add_runs(table, options, run, arms, range(seeds))
    if not options.quick:
        undecided = verdict.undecided_arms(claims, table)
        again = {name: arm for name, arm in arms.items() if name in undecided}
        add_runs(table, options, run, again, range(seeds, MORE_SEEDS))

    for claim in claims:
        print(claim.title)
        for gap in claim.gaps:
            print(f"  {verdict.describe(gap, table)}")
        print(f"  Positive control: {verdict.describe(claim.positive_control, table)}")
        print(f"  Verdict: {'None, from so short a run' if options.quick else verdict.judge(claim, table)}")
    name = Path(sys.argv[0]).stem
    if options.record and not options.quick:
        (FIGURES / f"{name}.json").write_text(json.dumps(table) + "\n", encoding="utf-8")
    draw(options, name, table)


def add_runs(
    table: Table, options: argparse.Namespace, run: Run, arms: dict[str, Any], seeds: Iterable[int]
) -> None:
    """Run each arm with each seed, on a core of its own, and add the figures to the table."""
    names_and_seeds = [(name, seed) for name in arms for seed in seeds]
    jobs = [(arms[name], seed) for name, seed in names_and_seeds]
    run_one = functools.partial(_on_one_core, run, options)
    if options.quick or not jobs:
        results = [*map(run_one, jobs)]
    else:
        workers = min(tinyct.backend.machine_cores(), 4)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            results = [*tqdm(pool.map(run_one, jobs), total=len(jobs), unit="run", disable=None)]
    for (name, _), figures in zip(names_and_seeds, results):
        for measure, figure in figures.items():
            table[name].setdefault(measure, []).append(rounded(figure))


def rounded(figure: float) -> float:
    """Round to three digits before judging, so that a verdict follows from the figures that are printed."""
    return float(f"{round(float(figure), 4):.3g}")


def _on_one_core(run: Run, options: argparse.Namespace, job: tuple[Any, int]) -> Figures:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tinyct.TinyctWarning)
        with tinyct.backend.threads(1):
            return run(options, *job)


def draw(options: argparse.Namespace, name: str, table: Table) -> None:
    """Draw a bar for each mean, and a dot for each seed."""
    measures = list(dict.fromkeys(measure for row in table.values() for measure in row))
    size = 1.5 + 2.5 * len(measures), 1 + 0.4 * len(table)
    with common.picture(options, name, size, 1, len(measures)) as panels:
        for column, (axes, measure) in enumerate(zip(np.atleast_1d(panels), measures)):
            for n, row in enumerate(table.values()):
                if measure in row:
                    axes.barh(n, np.mean(row[measure]), color=f"C{n}", alpha=0.5)
                    axes.plot(row[measure], [n] * len(row[measure]), "k.")
            axes.set(title=measure, ylim=(len(table) - 0.5, -0.5))
            axes.set_yticks(range(len(table)), [arm if column == 0 else "" for arm in table])
