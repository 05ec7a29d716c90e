"""Rows with any number of positives and of hard negatives. A pair and a triplet are the simplest cases.

An item's views are its anchor, then its positives, then its negatives. Its label is how many positives it
has, or None for one.
"""

from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.data.overlap import linked_groups
from tinyct.nn.batch import offsets_of, sequence_ids
from tinyct.objectives.base import Item, View


def positives_of(item: Item) -> tuple[View, ...]:
    return item.views[1 : 1 + (item.label or 1)]


def negatives_of(item: Item) -> tuple[View, ...]:
    return item.views[1 + (item.label or 1) :]


def by_role(batch: list[Item]) -> list[list[View]]:
    """Return the batch's anchors, its positives and its negatives, each in the order of the items."""
    return [
        [item.views[0] for item in batch],
        [view for item in batch for view in positives_of(item)],
        [view for item in batch for view in negatives_of(item)],
    ]


def candidate_arguments(negatives: Tensor, batch: list[Item]) -> dict[str, Any]:
    """Return the keywords for info_nce: each candidate's row, and the groups that mask false negatives.

    Items that share an anchor or a positive are one group. A hard negative that is the anchor or a positive
    of some item joins that item's group.
    """
    linked_texts = [[view.source for view in (item.views[0], *positives_of(item))] for item in batch]
    groups, group_of_text = linked_groups(linked_texts)
    positive_rows = sequence_ids(offsets_of([positives_of(item) for item in batch]))
    arguments = {"groups": groups[positive_rows], "positive_rows": positive_rows}
    if len(negatives) > 0:
        _, _, negative_views = by_role(batch)
        negative_groups = [group_of_text.get(view.source, -1) for view in negative_views]
        arguments["groups"] = np.concatenate([arguments["groups"], negative_groups])
        arguments["negative_rows"] = sequence_ids(offsets_of([negatives_of(item) for item in batch]))
        arguments["negatives"] = negatives
    return arguments


def duplicates(batch: list[Item]) -> np.ndarray:
    """Return a group for each item. Items that share an anchor or a positive are false negatives."""
    groups, _ = linked_groups([[view.source for view in item.views[:2]] for item in batch])
    return groups
