"""Did training help? One line, with a paired bootstrap (Efron 1979) to tell a change from noise.

Draw the held-out items again, with replacement, and score both models on the same draw. The spread of the
changes over many draws is the standard error. Items that share a text are drawn together (a cluster
bootstrap), since a copy of a row is no further evidence.
"""

import math
from statistics import NormalDist

import numpy as np

from tinyct.tasks.evaluation.metrics import spearman
from tinyct.training.validation import Score, Validation

DRAWS = 1000
FEWEST_GROUPS = 6  # five coins all fall alike in over 5% of tries
CEILING = 95


def verdict(before: Score, after: Score, kept: Score, validation: Validation, tries: int = 1) -> str:
    """Return a line that says whether training helped. `after` is the best of `tries` checkpoints."""
    if not len(after.items):
        return f"the held-out data has no {after.unit} to score"
    line = f"{change(before, after)} on {len(after.items):,} held-out {after.unit}"
    if validation.searched:
        line += f", searching {validation.searched:,} documents"
    if before.step:
        line += f", since the run was resumed at step {before.step}"
    groups = np.arange(len(after.items)) if validation.groups is None else validation.groups
    if len(set(groups.tolist())) < FEWEST_GROUPS:
        line += f": too few of the {after.unit} are independent to tell a change from noise"
    else:
        low, high = interval(before.items, after.items, groups, tries)
        if low <= 0 <= high:
            line += ": the change is within noise"
        else:
            line += ": the model got better" if after.gain_over(before) > 0 else ": the model got worse"
        line += f" (95% interval {low:+.{after.digits}f} to {high:+.{after.digits}f})"
    if before.value >= CEILING and not before.is_loss:
        line += "; the score is at its ceiling, so this data can hardly show a gain"
    return line + ("; the starting model was kept" if kept is before else "")


def change(before: Score, after: Score) -> str:
    return f"{after.name} {before.value:.{after.digits}f} -> {after.value:.{after.digits}f}"


def interval(before: np.ndarray, after: np.ndarray, groups: np.ndarray, tries: int) -> tuple[float, float]:
    """Return the 95% confidence interval of the change: Student's t times its standard error each way.

    The best of several tries is biased upwards, so the tries share the 5% (Bonferroni's correction).
    """
    rng = np.random.default_rng(0)
    _, group_of = np.unique(groups, return_inverse=True)
    count = group_of.max() + 1
    changes = []
    for _ in range(DRAWS):
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        rows = np.repeat(np.arange(len(before)), times_drawn[group_of])
        changes.append(_measure(after[rows]) - _measure(before[rows]))
    standard_error = np.std(changes) * math.sqrt(count / (count - 1))
    margin = student_t(1 - 0.025 / tries, count - 1) * standard_error
    observed = _measure(after) - _measure(before)
    return observed - margin, observed + margin


def student_t(probability: float, degrees_of_freedom: int) -> float:
    """Return a quantile of Student's t, from the normal one by the Cornish-Fisher expansion."""
    z = NormalDist().inv_cdf(probability)
    n = degrees_of_freedom
    first = (z**3 + z) / (4 * n)
    second = (5 * z**5 + 16 * z**3 + 3 * z) / (96 * n**2)
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * n**3)
    return z + first + second + third


def _measure(items: np.ndarray) -> float:
    return float(items.mean()) if items.ndim == 1 else 100 * spearman(items[:, 0], items[:, 1])
