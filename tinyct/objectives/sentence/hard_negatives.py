"""Hard negatives, mined as in NV-Retriever (Moreira et al. 2024, arXiv:2407.15831).

The documents that a model ranks highest for a query teach it most. But one that scores about as well as the
positive is often relevant too, and merely lacks the label. So a negative must score below 95% of it.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.data.retrieval import Query
from tinyct.errors import warn
from tinyct.nn.module import Module

MARGIN = 0.05
UNMINED = -1
NOT_FOUND = -2


class HardNegatives(Module):
    """`count` for each query. A made-up one gets none: the documents nearest to it are often as relevant."""

    def __init__(self, queries: Sequence[Query], count: int) -> None:
        self.count = count
        lacking = (query for query in queries if not query.passage and len(query.negatives) < count)
        self.row = {query: n for n, query in enumerate(dict.fromkeys(lacking))}
        self.mined = Tensor(np.full((len(self.row), count), UNMINED))

    def unmined(self, queries: Iterable[Query]) -> list[Query]:
        is_unmined = (backend.to_host(self.mined.data) == UNMINED).all(axis=1)
        return [query for query in queries if query in self.row and is_unmined[self.row[query]]]

    def of(self, query: Query) -> list[int]:
        """Those that are given; and if they are too few, the hardest of those mined."""
        if query not in self.row:
            return list(query.negatives)
        mined = [n for n in self.mined.data[self.row[query]].tolist() if n >= 0]
        return list(dict.fromkeys([*query.negatives, *mined]))[: self.count]

    def mine(
        self, lacking: list[Query], queries: np.ndarray, numbers: list[int], documents: np.ndarray
    ) -> None:
        """From the vectors of those queries, and of the documents with those numbers."""
        place = {number: row for row, number in enumerate(numbers)}
        positives = []  # the best of each query's
        for query in lacking:
            best = max(query.qrels.values())
            positives.append([place[number] for number, grade in query.qrels.items() if grade == best])
        rows = hardest(queries, documents, positives, self.count)
        mined = backend.to_host(self.mined.data).copy()
        mined[[self.row[query] for query in lacking]] = np.where(rows < 0, NOT_FOUND, np.array(numbers)[rows])
        self.mined.data = backend.to_device(mined, backend.device_of(self.mined.data))
        if short := sum(len(self.of(query)) < self.count for query in lacking):
            warn(
                f"found under {self.count} hard negatives for {short:,} of {len(lacking):,} queries: "
                "the other documents are too like their positives"
            )


def hardest(
    queries: np.ndarray, documents: np.ndarray, positives: Sequence[Sequence[int]], count: int
) -> np.ndarray:
    """From unit vectors, each query's hardest negatives: (Q, count) rows of `documents`, or -1 for none.

    The query's lowest positive sets the ceiling, so no positive passes, nor a copy of one.
    """
    mined = np.full((len(queries), count), -1)
    for start in range(0, len(queries), 256):
        for n, scores in enumerate(queries[start : start + 256] @ documents.T, start):
            lowest = scores[list(positives[n])].min()
            passing = np.flatnonzero(scores < lowest - MARGIN * abs(lowest))
            best = passing[np.argsort(-scores[passing], kind="stable")[:count]]
            mined[n, : len(best)] = best
    return mined
