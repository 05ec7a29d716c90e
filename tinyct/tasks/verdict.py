"""Did training help? One line, with a paired bootstrap (Efron 1979) to tell a change from noise.

Draw the held-out items again, with replacement, and score both models on the same draw. The middle 95% of
the changes over many draws is the interval. If it holds zero, other items might well have shown no change.
"""

import numpy as np

from tinyct.tasks.metrics import spearman
from tinyct.training.keeper import Score

DRAWS = 1000


def verdict(before: Score, after: Score, kept: Score) -> str:
    if not len(after.items):
        return f"the held-out data has no {after.unit} to score"
    low, high = interval(before.items, after.items)
    digits = 3 if after.name.endswith("loss") else 1
    line = f"{after.name} {before.value:.{digits}f} -> {after.value:.{digits}f}"
    line += f" on {len(after.items):,} held-out {after.unit}"
    if before.step:
        line += f", since the run was resumed at step {before.step}"
    gain = after.gain_over(before)
    if low <= 0 <= high:
        judgement = "the change is within noise"
    else:
        judgement = "the model got better" if gain > 0 else "the model got worse"
    line += f": {judgement} (95% interval {low:+.{digits}f} to {high:+.{digits}f})"
    return line + ("; the starting model was kept" if kept is before else "")


def interval(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(before), size=len(before)) for _ in range(DRAWS))
    low, high = np.percentile([_measure(after[rows]) - _measure(before[rows]) for rows in draws], [2.5, 97.5])
    return float(low), float(high)


def _measure(items: np.ndarray) -> float:
    return float(items.mean()) if items.ndim == 1 else 100 * spearman(items[:, 0], items[:, 1])
