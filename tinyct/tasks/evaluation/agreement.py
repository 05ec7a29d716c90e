"""How much of a teacher's ranking a student keeps. It needs no labels: the documents supply the queries."""

import numpy as np

from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.search.knn import nearest

TOP = 10


def top_documents(
    encoder: Encoder, queries: list[str], sources: np.ndarray, documents: list[str]
) -> np.ndarray:
    """Return each query's nearest documents, (queries, TOP), without the one that it was taken from."""
    config = SearchConfig.of(encoder)
    query_vectors = config.embed_queries(encoder, queries)
    return nearest(
        query_vectors, config.embed_documents(encoder, documents), TOP, sources, config.similarity
    )[1]


def overlap(ours: np.ndarray, teachers: np.ndarray) -> np.ndarray:
    """Return for each query the share of the teacher's documents that are also among ours."""
    return (ours[:, :, None] == teachers[:, None, :]).any(axis=1).mean(axis=1)
