"""What `train(eval=...)` scores at each checkpoint: the evaluator that the objective names."""

import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tinyct.data.corpus import CorpusDataset
from tinyct.data.images import load_pictures
from tinyct.data.rows import load_documents, load_examples, load_scored_pairs
from tinyct.errors import TinyctError, TinyctWarning
from tinyct.objectives import Objective
from tinyct.objectives.pretraining import Pretraining
from tinyct.tasks import sts
from tinyct.tasks.classifying import evaluate_classifier
from tinyct.tasks.held_out import evaluate_pretraining
from tinyct.tasks.probing import probe_halves
from tinyct.tasks.reasoning import evaluate_reasoner

Evaluate = Callable[[Any], dict[str, float]]  # of an encoder


def load_evaluation(objective: Objective, data: Any) -> Callable[[], dict[str, float]]:
    """The data is read at once, so that a mistake in it shows before training."""
    name = objective.evaluator_name()
    try:
        evaluate = EVALUATORS[name](objective, data)
    except TinyctError as error:
        if name not in OR_SCORED_PAIRS:
            raise
        try:
            evaluate = _sts(objective, data)
        except TinyctError:
            raise error from None
    calls = itertools.count()

    def warning_once() -> dict[str, float]:
        with warnings.catch_warnings():
            if next(calls) > 0:
                warnings.simplefilter("ignore", TinyctWarning)
            return evaluate(objective.encoder)

    return warning_once


def _sts(objective: Objective, data: Any) -> Evaluate:
    pairs = load_scored_pairs(data)
    return lambda encoder: sts.evaluate_sts(encoder, pairs)


def _classifier(objective: Objective, data: Any) -> Evaluate:
    rows = load_examples(data, objective.accepts())
    return lambda encoder: evaluate_classifier(encoder, rows)


def _reasoner(objective: Objective, data: Any) -> Evaluate:
    documents = load_documents(data)
    return lambda encoder: evaluate_reasoner(encoder, documents)


def _probe(objective: Objective, data: Any) -> Evaluate:
    pictures = load_pictures(data, labelled=True)
    return lambda encoder: probe_halves(encoder, pictures)


def _image_classifier(objective: Objective, data: Any) -> Evaluate:
    pictures = load_pictures(data, labelled=True)
    return lambda encoder: evaluate_classifier(encoder, pictures)


def _pretraining(objective: Pretraining, data: Any) -> Evaluate:
    held_out = CorpusDataset(data, objective.layouts, {}, dict.fromkeys(objective.extra_files()))

    @functools.cache
    def examples(encoder: Any) -> Sequence[Any]:
        # A mapped file outlives its name, so the examples outlive this block.
        with held_out.tokenized(encoder.tokenizer, objective.marked) as corpus:
            return objective.cut(corpus, encoder.tokenizer, objective.tokenize.max_length)

    return lambda encoder: evaluate_pretraining(objective, examples(encoder))


EVALUATORS: dict[str, Callable[[Any, Any], Evaluate]] = {
    "sts": _sts,
    "classifier": _classifier,
    "reasoner": _reasoner,
    "pretraining": _pretraining,
    "probe": _probe,
    "image classifier": _image_classifier,
}
OR_SCORED_PAIRS = "classifier", "reasoner", "pretraining"  # any model of text can be scored on those instead
