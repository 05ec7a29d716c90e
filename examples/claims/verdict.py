"""How the figures of an experiment become a verdict.

A claim states gaps: by how much one figure must exceed another. Each seed gives one value of a gap, and a
one-sided t-test at 95% decides whether the gap's mean lies above its threshold, or below it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

HOLDS, FAILS, NOISY, NO_TEST = "Holds", "Does not hold", "Too noisy to decide", "No test"
DEMONSTRATED = "Demonstrated"
CHANCE = "chance"  # an arm that is never run: the figure that guessing gets
T_QUANTILES = {2: 6.31, 3: 2.92, 4: 2.35, 5: 2.13, 6: 2.02, 7: 1.94, 8: 1.89, 9: 1.86, 10: 1.83}  # by seeds
Table = dict[str, dict[str, list[float]]]  # for each arm and measure, a figure for each seed


class Gap(NamedTuple):
    """In this `measure`, the arm `high` exceeds the arm `low` by `threshold` or more."""

    measure: str
    high: str
    low: str
    threshold: float  # below 0, it says "nearly as good"
    low_measure: str = ""  # if the low side has another measure
    is_ratio: bool = False  # the figures are divided, not subtracted


class Claim(NamedTuple):
    title: str
    gaps: Sequence[Gap]
    positive_control: (
        Gap  # an effect that is known to be there. If the experiment misses it, it tests nothing.
    )
    is_demonstration: bool = False  # the claim is true by construction


def sides(gap: Gap, table: Table) -> tuple[list[float], list[float]]:
    """Return the two sides' figures, for the seeds that both have. Chance is one figure for all seeds."""
    high = table[gap.high][gap.measure]
    low = table[gap.low][gap.low_measure or gap.measure]
    if CHANCE in (gap.high, gap.low):
        return high, low
    seeds = min(len(high), len(low))
    return high[:seeds], low[:seeds]


def judge_gap(gap: Gap, table: Table) -> str:
    high, low = map(np.array, sides(gap, table))
    values = np.log(high / low.clip(1e-9) + 1e-9) if gap.is_ratio else high - low
    threshold = np.log(gap.threshold) if gap.is_ratio else gap.threshold
    if len(values) < 2:
        return NOISY
    margin = T_QUANTILES[min(len(values), 10)] * values.std(ddof=1) / np.sqrt(len(values))
    if values.mean() - margin >= threshold:
        return HOLDS
    return FAILS if values.mean() + margin < threshold else NOISY


def judge(claim: Claim, table: Table) -> str:
    if judge_gap(claim.positive_control, table) != HOLDS:
        return NO_TEST
    verdicts = {judge_gap(gap, table) for gap in claim.gaps}
    if verdicts == {HOLDS}:
        return DEMONSTRATED if claim.is_demonstration else HOLDS
    return FAILS if FAILS in verdicts else NOISY


def undecided_arms(claims: Sequence[Claim], table: Table) -> set[str]:
    """Return the arms for which more seeds could change a verdict."""
    gaps = [claim.positive_control for claim in claims]
    gaps += [gap for claim in claims if judge(claim, table) != FAILS for gap in claim.gaps]
    return {arm for gap in gaps if judge_gap(gap, table) == NOISY for arm in (gap.high, gap.low)} - {CHANCE}


def describe(gap: Gap, table: Table) -> str:
    """Return a line such as `Accuracy (chance 50): bert 91/93/92 − gpt 50/52/51 ≥ 20`."""
    high, low = ("/".join(f"{x:g}" for x in figures) for figures in sides(gap, table))
    measure = gap.measure
    if measure in table[CHANCE] and CHANCE not in (gap.high, gap.low):
        measure += f" (chance {table[CHANCE][measure][0]:g})"
    other = gap.low_measure.lower() or gap.low
    sign = "÷" if gap.is_ratio else "−"
    return f"{measure}: {gap.high} {high} {sign} {other} {low} ≥ {gap.threshold:g}"
