"""Rebuild the training split of a run that was saved when rows were held out one by one, and not by group.

Such a training state refers to its examples and documents by their positions, so it needs these very lists.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tinyct.data.examples import RowDataset
from tinyct.data.retrieval import RetrievalDataset, shuffled


def earlier_training_split(dataset: Any) -> Any:
    if isinstance(dataset, RetrievalDataset):
        return _of_queries(dataset)
    return _of_labelled_texts(dataset) if isinstance(dataset, RowDataset) else dataset


def _of_queries(dataset: RetrievalDataset) -> RetrievalDataset:
    def held_out(queries: list[Any]) -> list[Any]:
        return shuffled(queries)[: int(np.clip(len(queries) // 10, 40, 300))]

    given = [query for query in dataset.examples if not query.passage]
    if len(given) >= 200:
        leaving = {query.text for query in held_out(given)}
        return replace(dataset, examples=[query for query in dataset.examples if query.text not in leaving])
    of_document = {query.positives: query for query in shuffled(dataset.examples) if query.passage}
    unseen = {query.positives[0] for query in held_out(list(of_document.values()))}
    examples = [query for query in dataset.examples if not (query.passage and query.positives[0] in unseen)]
    emptied = unseen - {n for query in given for n in query.positives + query.negatives}
    return RetrievalDataset(examples, ["" if n in emptied else x for n, x in enumerate(dataset.documents)])


def _of_labelled_texts(dataset: RowDataset) -> RowDataset:
    texts_of: dict[str, list[tuple[str, ...]]] = {}
    for example in dict.fromkeys(dataset.examples):
        texts_of.setdefault(example.label, []).append(example.texts)
    share = min(1 / 5, 2000 / sum(map(len, texts_of.values())))
    rng = np.random.default_rng(0)
    held = []
    for texts in texts_of.values():
        held += [texts[n] for n in rng.permutation(len(texts))[: int(share * len(texts))]]
    leaving = set(held)
    training = dataset.select(n for n, example in enumerate(dataset.examples) if example.texts not in leaving)
    return replace(training, stored_fingerprint=f"{dataset.fingerprint} less {len(held)}")
