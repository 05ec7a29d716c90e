"""Choose the rows to hold out when the user gives no `--eval`. The choice is the same for every seed.

Rows that share a text are a group, and a group is held out whole. The rows that merely overlap it are left
out of training too, so each group has a cost. No class loses more than half of its rows.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from tinyct.data.overlap import linked_groups, overlapping_pairs, words_of

GROUPS_WANTED = 20  # a bootstrap draws groups, so it needs enough of them
MIN_GROUPS = 10


def choose_held_out(
    rows: Sequence[Sequence[str]], classes: Sequence[Hashable], quotas: Mapping[Hashable, int]
) -> list[int]:
    """Return the indices of about `quotas` rows of each class, or none if too few rows are independent."""
    members = defaultdict(list)
    group_of_row, _ = linked_groups([map(words_of, row) for row in rows])
    for n, group in enumerate(group_of_row.tolist()):
        members[group].append(n)
    groups = [group for group in members.values() if len(group) <= len(rows) / GROUPS_WANTED]
    order = np.random.default_rng(0).permutation(len(groups))
    candidates = [groups[n] for n in order[: 4 * sum(quotas.values())]]

    budget = Counter({name: count // 2 for name, count in Counter(classes).items()})
    wanted = Counter(quotas)
    chosen: list[list[int]] = []
    lost: set[int] = set()  # to training
    for group, overlapped in zip(candidates, _overlapped_rows(candidates, rows)):
        is_wanted = wanted[classes[group[0]]] > 0 or len(chosen) < GROUPS_WANTED
        cost = Counter(classes[n] for n in overlapped - lost)
        if is_wanted and lost.isdisjoint(group) and all(cost[name] <= budget[name] for name in cost):
            chosen.append(group)
            lost |= overlapped
            budget.subtract(cost)
            wanted.subtract(classes[n] for n in group)
    return [n for group in chosen for n in group] if len(chosen) >= MIN_GROUPS else []


def _overlapped_rows(groups: list[list[int]], rows: Sequence[Sequence[str]]) -> list[set[int]]:
    """Return, for each group, the rows that share or overlap one of its texts, its members included."""
    rows_with = defaultdict(list)
    for n, row in enumerate(rows):
        for text in row:
            rows_with[text].append(n)
    texts = list(rows_with)
    group_texts = sorted({(g, text) for g, group in enumerate(groups) for n in group for text in rows[n]})
    overlapped: list[set[int]] = [set() for _ in groups]
    for i, j in overlapping_pairs([text for _, text in group_texts], texts):
        overlapped[group_texts[i][0]].update(rows_with[texts[j]])
    return overlapped
