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
    """The batch's anchors, its positives and its negatives, each in the order of the items."""
    return [
        [item.views[0] for item in batch],
        [view for item in batch for view in positives_of(item)],
        [view for item in batch for view in negatives_of(item)],
    ]


def candidate_arguments(negatives: Tensor, batch: list[Item]) -> dict[str, Any]:
    """What info_nce must know of the batch: whose each candidate is, and which are no negatives for whom.

    Items that share an anchor or a positive are one group. A hard negative that is the anchor or a positive
    of some item joins that item's group.
    """
    own_texts = [[view.source for view in (item.views[0], *positives_of(item))] for item in batch]
    groups, group_of_text = linked_groups(own_texts)
    positive_rows = sequence_ids(offsets_of([positives_of(item) for item in batch]))
    arguments = {"groups": groups[positive_rows], "positive_rows": positive_rows}
    if len(negatives) > 0:
        of_negatives = [group_of_text.get(view.source, -1) for item in batch for view in negatives_of(item)]
        arguments["groups"] = np.concatenate([arguments["groups"], of_negatives])
        arguments["negative_rows"] = sequence_ids(offsets_of([negatives_of(item) for item in batch]))
        return arguments | {"negatives": negatives}
    return arguments


def duplicates(batch: list[Item]) -> np.ndarray:
    """A group for each item, equal where items share an anchor or a positive: they are no negatives."""
    groups, _ = linked_groups([[view.source for view in item.views[:2]] for item in batch])
    return groups
