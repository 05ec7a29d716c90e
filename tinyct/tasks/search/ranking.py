"""Rank texts for a query: find the best passages, and let each text score as its best one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyct.errors import TinyctError
from tinyct.tasks.search.bm25 import terms_of
from tinyct.tasks.search.knn import largest, nearest, pair_scores
from tinyct.tasks.search.storage import Segment

SHORTLISTED = 6000  # the fewest candidates that the Hamming distance chooses
RESCORED = 400  # the fewest of those whose float32 vectors are read
FUSED = 100  # candidates from each half of a hybrid search, or more if more passages are wanted
KEYWORD_WEIGHT = 0.6  # of BM25 in a hybrid search, where the vectors have 1


class Ranking(NamedTuple):
    """Passages by their numbers, best first."""

    scores: np.ndarray
    passages: np.ndarray


@dataclass
class Ranker:
    segment: Segment
    similarity: str
    allowed: np.ndarray | None = None  # (P,): which passages may be found, if not all
    is_binary: bool = False
    is_hybrid: bool = False

    def best_texts(self, queries: list[str], vectors: np.ndarray, top: int) -> list[Ranking]:
        """Return for each query the best passage of each of its `top` best texts."""
        segment = self.segment
        rankings = {}
        waiting = np.arange(len(queries))
        depth = top if len(segment.vectors) == len(segment) else 4 * top
        while len(waiting):  # one text may hold many of the best passages, and then more are needed
            found = self._best_passages([queries[n] for n in waiting], vectors[waiting], depth)
            for n, (scores, passages) in zip(waiting.tolist(), found):
                _, firsts = np.unique(segment.position_of(passages), return_index=True)
                best = np.sort(firsts)[:top]
                if len(best) == top or len(passages) < depth:
                    rankings[n] = Ranking(scores[best], passages[best])
            waiting = np.array([n for n in waiting.tolist() if n not in rankings], np.int64)
            depth *= 8
        return [rankings[n] for n in range(len(queries))]

    def _best_passages(self, queries: list[str], vectors: np.ndarray, top: int) -> list[Ranking]:
        if not self.is_hybrid:
            return self._by_vectors(vectors, top)
        by_vectors = self._by_vectors(vectors, max(top, FUSED))
        return [self._fused(query, dense, top) for query, dense in zip(queries, by_vectors)]

    def _by_vectors(self, vectors: np.ndarray, top: int) -> list[Ranking]:
        if not self.is_binary:
            found = nearest(vectors, self.segment.vectors, top, None, self.similarity, self.allowed)
            return list(map(Ranking, *found))
        return [self._by_bits(vector, top) for vector in vectors]

    def _by_bits(self, query: np.ndarray, top: int) -> Ranking:
        bits = self.segment.bits
        shortlist = self._largest(bits.agreements(query), max(SHORTLISTED, 40 * top))
        candidates = shortlist[largest(bits.dot(query - bits.mean, shortlist), max(RESCORED, 4 * top))]
        vectors = (self.segment.vector_file or self.segment.vectors)[candidates]
        scores = pair_scores(np.broadcast_to(query, vectors.shape), vectors, self.similarity)
        if not np.isfinite(scores).all():
            raise TinyctError("the vectors hold NaN or infinity")
        return _sorted(scores.astype(np.float32), candidates, top)

    def _fused(self, query: str, dense: Ranking, top: int) -> Ranking:
        """Take the best passages by each score. Standardise both scores over those, and add them."""
        try:
            keywords = self.segment.bm25.scores(terms_of(query), len(self.segment.vectors))
        except (IndexError, ValueError):
            raise TinyctError(f"{self.segment.texts.name} is damaged: its terms fit no passage") from None
        candidates = np.union1d(dense.passages, self._largest(keywords, max(top, FUSED)))
        # A passage that only its keywords brought counts as being as near as the last dense one.
        similarities = np.full(len(candidates), dense.scores.min(initial=np.inf))
        similarities[candidates.searchsorted(dense.passages)] = dense.scores
        scores = _z_scores(similarities) + KEYWORD_WEIGHT * _z_scores(keywords[candidates])
        return _sorted(scores, candidates, top)

    def _largest(self, scores: np.ndarray, top: int) -> np.ndarray:
        if self.allowed is None:
            return largest(scores, top)
        return np.flatnonzero(self.allowed)[largest(scores[self.allowed], top)]


def _z_scores(scores: np.ndarray) -> np.ndarray:
    if len(scores) < 2 or scores.min() == scores.max():
        return np.zeros(len(scores))
    return (scores - scores.mean(dtype=np.float64)) / scores.std(dtype=np.float64)


def _sorted(scores: np.ndarray, passages: np.ndarray, top: int) -> Ranking:
    """The passages come in rising order, so the earlier one wins a tie."""
    order = np.argsort(-scores, kind="stable")[:top]
    return Ranking(scores[order], passages[order])
