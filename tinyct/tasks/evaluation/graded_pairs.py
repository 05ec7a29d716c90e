"""How well a classifier with one output, such as a reranker, agrees with the grades of rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.models.sequence_classification import all_logits
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.evaluation.metrics import ndcg, spearman


def ranked_queries(rows: Sequence[tuple[Any, ...]]) -> dict[str, list[int]]:
    """Return the rows of each query whose documents differ in grade, if most rows are such; else {}."""
    rows_of = defaultdict(list)
    for n, row in enumerate(rows):
        rows_of[row[0]].append(n)
    ranked = {query: group for query, group in rows_of.items() if len({rows[n][-1] for n in group}) > 1}
    return ranked if 2 * sum(map(len, ranked.values())) > len(rows) else {}


def score_graded_rows(
    encoder: TextEncoder, rows: Sequence[tuple[Any, ...]]
) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
    """Return the metrics (0 to 100), each ranked query's nDCG@10, and each logit and grade (N, 2)."""
    logits = np.concatenate(list(all_logits(encoder, [row[:-1] for row in rows])))[:, 0]
    grades = np.array([row[-1] for row in rows], np.float64)
    gains = grades - min(grades.min(), 0)
    metrics = {"spearman": 100 * spearman(logits, grades)}
    if set(grades) <= {0, 1}:
        metrics["accuracy"] = 100 * float(np.mean((logits > 0) == grades))
    by_query = []
    for group in ranked_queries(rows).values():
        order = np.lexsort((gains[group], -logits[group]))  # of two that tie, the worse comes first
        by_query.append(100 * ndcg(gains[group][order][:10].tolist(), gains[group].tolist(), 10))
    if by_query:
        metrics["ndcg@10"] = float(np.mean(by_query))
    return metrics, np.array(by_query), np.stack([logits, grades], axis=1)
