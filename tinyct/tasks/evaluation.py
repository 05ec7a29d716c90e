"""What `train(eval=...)` scores at each checkpoint: the evaluator that the objective names."""

import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.collection import Collection, from_rows, is_folder, load_collection
from tinyct.data.corpus import CorpusDataset
from tinyct.data.images import load_pictures
from tinyct.data.queries import HeldOut
from tinyct.data.rows import fingerprint, load_documents, load_examples, load_scored_pairs
from tinyct.data.tagged import load_tagged
from tinyct.errors import TinyctError, TinyctWarning, warn
from tinyct.io.beir import splits_of
from tinyct.objectives import Objective
from tinyct.objectives.pretraining import Pretraining
from tinyct.tasks.classifying import score_labels
from tinyct.tasks.held_out import evaluate_pretraining
from tinyct.tasks.metrics import percentages
from tinyct.tasks.probing import probe_halves
from tinyct.tasks.reasoning import score_answers
from tinyct.tasks.retrieval import rank_documents, score_queries
from tinyct.tasks.sts import score_pairs
from tinyct.tasks.tagging import count_entities, entity_measures
from tinyct.tasks.vectors import Matching
from tinyct.training.keeper import Evaluation, Measures, Score

Scored = tuple[Measures, Score]
CANDIDATES = 3  # scored pairs are a search's if a first text has so many on average


class Evaluator(NamedTuple):
    score: Callable[[Any, bool], Scored]  # of an encoder, with or without a progress bar
    rows: Sequence[Any]  # by which its data is known again


def load_evaluation(objective: Objective, data: Any, progress: bool) -> Evaluation:
    """The data is read at once, so that a mistake in it shows before training."""
    name = objective.evaluator_name()
    evaluator = _first_that_reads(EVALUATORS[name], objective, data)
    calls = itertools.count()

    def warning_once() -> Scored:
        with warnings.catch_warnings():
            if next(calls) > 0:
                warnings.simplefilter("ignore", TinyctWarning)
            return evaluator.score(objective.encoder, progress)

    return Evaluation(warning_once, fingerprint(evaluator.rows), needs_setup=name not in ("sts", "retrieval"))


def _by_item(scores: Mapping[str, Any], key: str, name: str, unit: str) -> Scored:
    """From each item's scores, 0 to 1, of which those under `key` decide."""
    measures = percentages(scores)
    return measures, Score(name, measures[key], 100 * np.array(scores[key], np.float64), unit)


def _first_that_reads(evaluators: Sequence[Any], objective: Objective, data: Any) -> Evaluator:
    """If none does, the first one's complaint is the one to hear."""
    errors = []
    for evaluator in evaluators:
        try:
            return evaluator(objective, data)
        except TinyctError as error:
            errors.append(error)
    raise errors[0]


def _scored_pairs(objective: Objective, data: Any) -> Evaluator:
    """Sentences with their similarity; or queries and documents with their relevance."""
    if is_folder(data):
        return _retrieval(objective, data)
    rows = load_scored_pairs(data)
    scores = {score for _, _, score in rows}

    def correlation(encoder: Any, progress: bool) -> Scored:
        measures, items = score_pairs(encoder, rows, progress)
        return measures, Score("Spearman", measures["spearman"], items, "pairs")

    are_grades = all(score % 1 == 0 for score in scores) and min(scores) <= 0 < max(scores)
    if not are_grades or len(rows) < CANDIDATES * len({row[0] for row in rows}):
        return Evaluator(correlation, rows)
    search = _searching(from_rows(rows))

    def both(encoder: Any, progress: bool) -> Scored:
        measures, score = search.score(encoder, progress)
        return correlation(encoder, progress)[0] | measures, score

    return search._replace(score=both)


def _retrieval(objective: Objective, data: Any) -> Evaluator:
    if isinstance(data, HeldOut):
        return _searching(*data)
    split = "dev" if is_folder(data) and "dev" in splits_of(data) else None
    collection = load_collection(data, split)
    if is_folder(data) and split is None:
        warn(f"{data} has no dev split, so its test split is scored: choose no model by it that you report")
    return _searching(collection)


def _searching(collection: Collection, unit: str = "queries") -> Evaluator:
    def score(encoder: Any, progress: bool) -> Scored:
        rankings = rank_documents(encoder, collection, Matching.of(encoder), 10, progress)
        return _by_item(score_queries(collection, rankings, 10), "ndcg@10", "nDCG@10", unit)

    return Evaluator(score, [*collection.queries, *collection.documents, *collection.gains])


def _classifier(objective: Objective, data: Any) -> Evaluator:
    return _labelled(load_examples(data, objective.accepts()), "rows")


def _image_classifier(objective: Objective, data: Any) -> Evaluator:
    return _labelled(load_pictures(data, labelled=True), "images")


def _labelled(rows: Sequence[Any], unit: str) -> Evaluator:
    return Evaluator(
        lambda encoder, _: _by_item(score_labels(encoder, rows), "accuracy", "accuracy", unit), rows
    )


def _tagger(objective: Objective, data: Any) -> Evaluator:
    texts = load_tagged(data)

    def score(encoder: Any, _: bool) -> Scored:
        """F1 is a ratio of sums. A text's item is F1 and its own pull on that ratio (the delta method)."""
        counts = count_entities(encoder, texts)
        measures = entity_measures(counts)
        f1 = measures["f1"]
        right, predicted, gold = counts.T
        pulls = (100 * 2 * right - f1 * (predicted + gold)) / (np.mean(predicted + gold) or 1)  # of mean 0
        return measures, Score("F1", f1, f1 + pulls, "texts")

    return Evaluator(score, texts)


def _reasoner(objective: Objective, data: Any) -> Evaluator:
    documents = load_documents(data)

    def score(encoder: Any, _: bool) -> Scored:
        scores = score_answers(encoder, documents)
        if "f1" in scores:
            return _by_item(scores, "f1", "F1", "questions")
        return _by_item(scores, "accuracy", "accuracy", "documents")

    return Evaluator(score, documents)


def _probe(objective: Objective, data: Any) -> Evaluator:
    pictures = load_pictures(data, labelled=True)

    def score(encoder: Any, _: bool) -> Scored:
        return _by_item(probe_halves(encoder, pictures), "linear", "linear probe", "images")

    return Evaluator(score, [(picture, picture.label) for picture in pictures])


def _pretraining(objective: Pretraining, data: Any) -> Evaluator:
    held_out = CorpusDataset(data, objective.layouts, {}, dict.fromkeys(objective.extra_files()))

    @functools.cache
    def examples(encoder: Any) -> Sequence[Any]:
        # A mapped file outlives its name, so the examples outlive this block.
        with held_out.tokenized(encoder.tokenizer, objective.marked) as corpus:
            return objective.cut(corpus, encoder.tokenizer, objective.tokenize.max_length)

    def score(encoder: Any, _: bool) -> Scored:
        """The first task's loss decides."""
        measures, losses = evaluate_pretraining(objective, examples(encoder))
        if not losses:  # the text is too short to hold a target
            return measures, Score("loss", 0.0, np.empty(0), "targets")
        key, items = next(iter(losses.items()))
        return measures, Score(key.replace("_", " "), measures[key], items, "targets")

    return Evaluator(score, [held_out.fingerprint])


EVALUATORS: dict[str, tuple[Callable[[Any, Any], Evaluator], ...]] = {
    "sts": (_scored_pairs, _retrieval),
    "retrieval": (_retrieval,),
    "classifier": (_classifier, _scored_pairs),
    "tagger": (_tagger,),
    "reasoner": (_reasoner, _scored_pairs),
    "pretraining": (_pretraining, _scored_pairs),
    "probe": (_probe,),
    "image classifier": (_image_classifier,),
}
