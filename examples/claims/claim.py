"""What the claims' scripts share: run a method and its controls with several seeds, and give a verdict.

A script states its `Gap`s: by how much one figure must exceed another for the claim to hold. A gap holds if
every seed shows it, does not hold if none does, and is otherwise too noisy to tell.
"""

import argparse
import copy
import functools
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import tinyct

sys.path.append(str(Path(__file__).parents[1]))
import common

VERDICTS = "holds", "too noisy to tell", "does not hold at this scale"
Figures = dict[str, float]  # by measure
Run = Callable[[argparse.Namespace, Any, int], Figures]  # of the options, an arm and a seed


class Gap(NamedTuple):
    """In this `measure`, the arm `high` exceeds the arm `low` by `least` or more."""

    measure: str
    high: str
    low: str
    least: float  # below 0, it says "nearly as good"
    than: str = ""  # the low side's measure, if it is another
    times: bool = False  # a ratio, not a difference


def start(description: str | None, **more: str | None) -> argparse.Namespace:
    """Each of `more` is a further flag and its default; or with None, a file that must be given."""
    parser = common.new_parser(description)
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=3, metavar="N")
    for name, default in more.items():
        parser.add_argument(name if default is None else f"--{name}", default=default)
    return parser.parse_args()


def train(options: argparse.Namespace, objective: Any, data: Any, seed: int, steps: int, **more: Any) -> Any:
    return tinyct.train(objective, data, seed=seed, steps=min(steps, 2) if options.quick else steps, **more)


def held_out(model: Any, objective: Any, documents: list[Any], **settings: Any) -> Figures:
    """A model's scores on an objective's tasks, with no training."""
    (scores,) = tinyct.train(
        objective, documents, model=copy.deepcopy(model), steps=0, eval=documents, **settings
    )
    return scores


def sized(options: argparse.Namespace, count: int) -> int:
    return min(count, 24) if options.quick else count


def compare(options: argparse.Namespace, run: Run, arms: dict[str, Any], gaps: list[Gap]) -> None:
    """Each run has one core."""
    seeds = range(1 if options.quick else options.seeds)
    jobs = [(arm, seed) for arm in arms.values() for seed in seeds]
    one = functools.partial(_on_one_core, run, options)
    if options.quick:
        results = [*map(one, jobs)]
    else:
        with multiprocessing.get_context("spawn").Pool(min(tinyct.backend.machine_cores(), 4)) as pool:
            results = [*tqdm(pool.imap(one, jobs), total=len(jobs), unit="run", disable=None)]

    table: dict[str, dict[str, np.ndarray]] = {}  # for each arm and measure, a figure for each seed
    for n, name in enumerate(arms):
        own = results[n * len(seeds) : (n + 1) * len(seeds)]
        table[name] = {measure: np.array([figures[measure] for figures in own]) for measure in own[0]}
    print_table(table)
    verdict = max((judge(gap, table) for gap in gaps), key=VERDICTS.index)
    print(f"\nVerdict: {'none, from so short a run' if options.quick else verdict}")
    draw(options, table)


def _on_one_core(run: Run, options: argparse.Namespace, job: tuple[Any, int]) -> Figures:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tinyct.TinyctWarning)
        with tinyct.backend.threads(1):
            return run(options, *job)


def judge(gap: Gap, table: dict[str, dict[str, np.ndarray]]) -> str:
    high = table[gap.high][gap.measure]
    low = table[gap.low][gap.than or gap.measure]
    found = high / low if gap.times else high - low
    shown = found >= gap.least
    verdict = VERDICTS[0 if shown.all() else 1 if shown.any() else 2]
    other = f"{gap.low} ({gap.than})" if gap.than else gap.low
    sign = "/" if gap.times else "-"
    each = ", ".join(f"{x:.3g}" for x in found)
    print(f"{gap.measure}: {gap.high} {sign} {other} is {each}, and should reach {gap.least:g}: {verdict}")
    return verdict


def measures_of(table: dict[str, dict[str, np.ndarray]]) -> list[str]:
    return list(dict.fromkeys(measure for row in table.values() for measure in row))


def print_table(table: dict[str, dict[str, np.ndarray]]) -> None:
    """The mean over the seeds, ± half their range."""
    rows = [[name] for name in ("", *table)]
    for measure in measures_of(table):
        rows[0].append(measure)
        digits = 1 if max(abs(row[measure]).max() for row in table.values() if measure in row) >= 10 else 2
        for cells, row in zip(rows[1:], table.values()):
            x = row.get(measure)
            cells.append("" if x is None else f"{x.mean():.{digits}f} ±{np.ptp(x) / 2:.{digits}f}")
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    for cells in rows:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(cells, widths)), "|")
    print()


def draw(options: argparse.Namespace, table: dict[str, dict[str, np.ndarray]]) -> None:
    """A bar for each mean, and a dot for each seed."""
    measures = measures_of(table)
    size = 1.5 + 2.5 * len(measures), 1 + 0.4 * len(table)
    with common.picture(options, Path(sys.argv[0]).stem, size, 1, len(measures)) as panels:
        for column, (axes, measure) in enumerate(zip(np.atleast_1d(panels), measures)):
            for n, row in enumerate(table.values()):
                if measure in row:
                    axes.barh(n, row[measure].mean(), color=f"C{n}", alpha=0.5)
                    axes.plot(row[measure], [n] * len(row[measure]), "k.")
            axes.set(title=measure, ylim=(len(table) - 0.5, -0.5))
            axes.set_yticks(range(len(table)), [name if column == 0 else "" for name in table])
