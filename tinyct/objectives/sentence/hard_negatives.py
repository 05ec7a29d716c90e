"""Hard negatives, mined as in NV-Retriever (Moreira et al. 2024, arXiv:2407.15831).

A hard negative is a wrong document that the model ranks high for a query, and it teaches the model most.
But a document that scores about as well as the positive is often a false negative: relevant, only unlabelled.
So for each query, score the documents by cosine, drop those that reach 95% of the positive's score, and
take the highest of the rest. `Retrieval.before_epoch`, in retrieval.py, mines each query once, before its
first step, with the model that the run started from.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.data.retrieval import Query
from tinyct.errors import warn
from tinyct.nn.module import Module

MARGIN = 0.05
UNMINED = -1  # the query has not been mined yet
NOT_FOUND = -2  # it has, and too few documents passed


class HardNegatives(Module):
    """Holds `count` negatives a query. A pseudo-query gets none: its nearest documents are often relevant."""

    def __init__(self, queries: Sequence[Query], count: int) -> None:
        self.count = count
        to_mine = (query for query in queries if not query.is_pseudo and len(query.negatives) < count)
        self.row = {query: n for n, query in enumerate(dict.fromkeys(to_mine))}
        self.mined = Tensor(np.full((len(self.row), count), UNMINED))  # document ids, a row for each query

    def unmined(self, queries: Iterable[Query]) -> list[Query]:
        """Return those of the queries that have too few given negatives, and have not been mined yet."""
        is_unmined = (backend.to_host(self.mined.data) == UNMINED).all(axis=1)
        return [query for query in queries if query in self.row and is_unmined[self.row[query]]]

    def of(self, query: Query) -> list[int]:
        """Return the query's negatives: the given ones, and if those are too few, the hardest mined ones."""
        if query not in self.row:
            return list(query.negatives)
        mined = [n for n in self.mined.data[self.row[query]].tolist() if n >= 0]
        return list(dict.fromkeys([*query.negatives, *mined]))[: self.count]

    def mine(self, to_mine: list[Query], q: np.ndarray, ids: list[int], d: np.ndarray) -> None:
        """Mine and store negatives, from the queries' vectors q and the vectors d of the documents `ids`."""
        row_of = {document_id: row for row, document_id in enumerate(ids)}
        positives = []  # for each query, the rows of its documents with the best grade
        for query in to_mine:
            best = max(query.qrels.values())
            positives.append([row_of[n] for n, grade in query.qrels.items() if grade == best])
        rows = hardest(q, d, positives, self.count)
        mined = backend.to_host(self.mined.data).copy()
        mined[[self.row[query] for query in to_mine]] = np.where(rows < 0, NOT_FOUND, np.array(ids)[rows])
        self.mined.data = backend.to_device(mined, backend.device_of(self.mined.data))
        if short := sum(len(self.of(query)) < self.count for query in to_mine):
            warn(
                f"found under {self.count} hard negatives for {short:,} of {len(to_mine):,} queries: "
                "the other documents are too like their positives"
            )


def hardest(
    queries: np.ndarray, documents: np.ndarray, positives: Sequence[Sequence[int]], count: int
) -> np.ndarray:
    """Return each query's hardest negatives, as (Q, count) rows of `documents`, or -1 for none.

    The vectors have unit length. The lowest positive sets the threshold, so no copy of a positive passes.
    """
    mined = np.full((len(queries), count), -1)
    for start in range(0, len(queries), 256):
        for n, scores in enumerate(queries[start : start + 256] @ documents.T, start):
            lowest = scores[list(positives[n])].min()
            passing = np.flatnonzero(scores < lowest - MARGIN * abs(lowest))
            best = passing[np.argsort(-scores[passing], kind="stable")[:count]]
            mined[n, : len(best)] = best
    return mined
