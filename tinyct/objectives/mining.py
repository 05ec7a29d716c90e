"""Hard negatives, mined as in NV-Retriever (Moreira et al. 2024, arXiv:2407.15831).

The documents that a model ranks highest for a query teach it most. But one that scores about as well as the
positive is often relevant too, and merely lacks the label. So a negative must score below 95% of it.
"""

from collections.abc import Sequence

import numpy as np

MARGIN = 0.05


def mine(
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
            hardest = passing[np.argsort(-scores[passing], kind="stable")[:count]]
            mined[n, : len(hardest)] = hardest
    return mined
