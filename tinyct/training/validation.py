"""What a run is scored on, and what is then left to train on.

The objective and the held-out file's columns choose the measure, once, before training.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyct.data.beir import is_beir, splits_of
from tinyct.data.corpus import CorpusDataset
from tinyct.data.examples import RowDataset, check_scores_differ, fingerprint
from tinyct.data.holdout import choose_held_out
from tinyct.data.images import load_images, pixel_digest
from tinyct.data.long_documents import load_documents
from tinyct.data.overlap import independent_groups
from tinyct.data.retrieval import RetrievalDataset, from_table, load_retrieval, shuffled
from tinyct.data.tagging import TaggedDataset, load_tagged
from tinyct.errors import TinyctError, muted, warn
from tinyct.io.reader import Source, examples_of, open_examples
from tinyct.io.tables.columns import SCHEMAS, choose_columns
from tinyct.objectives import Objective
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.evaluation import agreement
from tinyct.tasks.evaluation.graded_pairs import ranked_queries, score_graded_rows
from tinyct.tasks.evaluation.metrics import percentages
from tinyct.tasks.evaluation.probe import probe_halves
from tinyct.tasks.evaluation.retrieval import rank_documents, score_queries
from tinyct.tasks.evaluation.sts import score_pairs
from tinyct.tasks.inference.classify import score_labels
from tinyct.tasks.inference.question_answering import score_answers
from tinyct.tasks.inference.tag import count_entities, entity_measures
from tinyct.text.pretraining.tokenized_corpus import TokenCache
from tinyct.training.pretraining_metrics import evaluate_pretraining

MOST_SEARCHED = 20_000  # documents: those of the validation queries, and random others up to this number
HELD_OUT_DOCUMENTS = 50, 500  # the fewest and the most, on which a student is compared with its teacher


class Score(NamedTuple):
    """The one measure by which models are compared, with what each held-out item added to it."""

    name: str  # such as "nDCG@10"
    value: float
    items: np.ndarray  # (N,), whose mean is the value; or (N, 2), whose correlation is
    unit: str  # what an item is, in the plural
    step: int = 0
    is_loss: bool = False  # whether lower is better; the other measures go up to 100

    @property
    def digits(self) -> int:
        return 3 if self.is_loss else 1

    def gain_over(self, other: "Score") -> float:
        change = self.value - other.value
        return -change if self.is_loss else change


Measures = dict[str, float]
EvalResult = tuple[Measures, Score]


class Validation(NamedTuple):
    score: Callable[[Any, bool], EvalResult]  # of an encoder, with or without a progress bar
    fingerprint: str  # by which a resumed run knows the held-out data again
    groups: np.ndarray | None = None  # of the scored items: those of one group are not independent
    scores_head: bool = True  # whether it needs a head, which the model may not have come with
    searched: int = 0  # documents


Splits = tuple[Any, Validation | None]  # the training split, and the validation that was held out from it


def validate_on(objective: Objective, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    """Read `--eval` at once, so that a mistake in it shows before training."""
    name = objective.evaluator_name()
    if name in ("classifier", "reasoner", "pretraining") and _has_scored_pairs(dataset, data, read_options):
        name = "sts"
    return EVALUATORS[name](objective, dataset, data, read_options)


def hold_out(objective: Objective, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    """Validate on a BEIR folder's dev split, or else on some of the data, if there is enough."""
    if objective.evaluator_name() == "teacher":
        return _by_agreement(objective, dataset)
    if is_beir(data) and "dev" in splits_of(data):
        return _retrieval(objective, dataset, data, read_options)
    splits = dataset.split()
    if splits is None:
        return dataset, None
    training, held_out = splits
    if isinstance(held_out, RowDataset):
        return _labelled_rows(training, held_out)
    if held_out.examples[0].passage:
        return _by_ndcg(training, held_out, training.passages(), "made-up queries")
    return _by_ndcg(training, held_out, training.documents)


def _has_scored_pairs(dataset: Any, data: Any, read_options: dict[str, Any]) -> bool:
    """Return whether `data` holds scored pairs or is a BEIR folder, on which any text model can be scored."""
    if is_beir(data):
        return True
    layouts = getattr(dataset, "layouts", None) or ["text"]
    if layouts == ("document",):
        layouts = ["labelled text", "labelled pair"]
    if "choice" in layouts or Source(data).name == "standard input":  # which can be read only once
        return False
    with (
        contextlib.suppress(TinyctError),
        muted(),
        open_examples(Source(data, **read_options), layouts) as table,
    ):
        schema, _ = choose_columns(table, [*layouts, "scored pair"])
        return schema not in [SCHEMAS[name] for name in layouts]
    return False


def _by_item(scores: Mapping[str, Any], key: str, name: str, unit: str) -> EvalResult:
    """Return the measures and the Score for `key`, from each item's `scores`, which are from 0 to 1."""
    measures = percentages(scores)
    return measures, Score(name, measures[key], 100 * np.array(scores[key], np.float64), unit)


def _sentence_vectors(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    """Validate by Spearman's correlation on scored pairs, and by nDCG on plain pairs or relevance grades."""
    if is_beir(data):
        return _retrieval(objective, dataset, data, read_options)
    layouts = "candidates", "scored pair"
    with open_examples(Source(data, **read_options), layouts) as table:
        schema, columns = choose_columns(table, layouts)
        if schema != SCHEMAS["scored pair"] or columns[0].role == "query" or columns[2].role == "relevance":
            return _hold_out_queries(dataset, from_table(table, schema, columns))
        rows = check_scores_differ(table.source, list(examples_of(table, schema, columns)))

    def correlation(encoder: Any, progress: bool) -> EvalResult:
        measures, items = score_pairs(encoder, rows, progress)
        return measures, Score("Spearman", measures["spearman"], items, "pairs")

    pairs = [row[:2] for row in rows]
    training = dataset.without(itertools.chain(*pairs))
    return training, Validation(correlation, fingerprint(rows), independent_groups(pairs), scores_head=False)


def _retrieval(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    split = "dev" if is_beir(data) and "dev" in splits_of(data) else None
    held_out = load_retrieval(data, split, **read_options)
    if is_beir(data) and split is None:
        warn(f"{data} has no dev split, so its test split is scored: a model that it picks will be flattered")
    return _hold_out_queries(dataset, held_out)


def _hold_out_queries(dataset: Any, held_out: RetrievalDataset) -> Splits:
    """Hold out the queries alone. Their documents are part of the corpus, which training shares."""
    training = dataset.without(held_out.queries)
    return _by_ndcg(training, held_out, training.documents)


def _by_ndcg(training: Any, held_out: RetrievalDataset, corpus: list[str], unit: str = "queries") -> Splits:
    linked = []  # a query is not independent of those with its first positive, nor of its own reverse
    for query in held_out.examples:
        documents = [n for n in (*query.positives[:1], query.self_match) if n >= 0]
        linked.append([query.text, *(f"document {n}" for n in documents)])
    searched = held_out.with_documents(shuffled(corpus), MOST_SEARCHED)

    def score(encoder: Any, progress: bool) -> EvalResult:
        rankings = rank_documents(encoder, searched, SearchConfig.of(encoder), 10, progress)
        return _by_item(score_queries(searched, rankings, 10), "ndcg@10", "nDCG@10", unit)

    groups = independent_groups(linked)
    rows = [*searched.inputs(), *(query.qrels for query in searched.examples)]
    return training, Validation(score, fingerprint(rows), groups, False, len(searched.documents))


def _by_agreement(objective: Any, dataset: RowDataset) -> Splits:
    """Hold out a tenth of the documents, and validate by how much of the teacher's ranking is kept."""
    quota = int(np.clip(len(dataset) // 10, *HELD_OUT_DOCUMENTS))
    chosen = (
        choose_held_out(dataset.rows, [None] * len(dataset), {None: quota})
        if len(dataset) >= 4 * quota
        else []
    )
    if len(chosen) <= 2 * agreement.TOP:
        return dataset, None
    documents = list(dataset.select(chosen).inputs())
    rng = np.random.default_rng(0)
    drawn = [
        rng.permutation(objective.short_texts(text[:2000].strip() or text, rng))[:3] for text in documents
    ]
    queries = [str(text) for texts in drawn for text in texts]
    sources = np.repeat(np.arange(len(documents)), [len(texts) for texts in drawn])

    @functools.cache
    def teachers() -> np.ndarray:
        with muted():  # of long documents, it reads what it would in a search
            return agreement.top_documents(objective.fixed.teacher, queries, sources, documents)

    def score(encoder: Any, _: bool) -> EvalResult:
        kept = agreement.overlap(agreement.top_documents(encoder, queries, sources, documents), teachers())
        return _by_item({"agreement": kept}, "agreement", "percent of the teacher's top ten", "queries")

    return dataset.without(documents), Validation(
        score, fingerprint(documents), sources, False, len(documents)
    )


def _classifier(objective: Any, dataset: RowDataset, data: Any, read_options: dict[str, Any]) -> Splits:
    held_out = RowDataset.read(data, dataset.layouts, **read_options)
    if isinstance(held_out.examples[0].label, float):
        return _reranker(dataset, held_out.rows)
    count = 1 if "choice" in held_out.layouts else 2  # a question's choices, such as "yes", leak nothing
    texts = [text for example in held_out.examples for text in example.texts[:count]]
    return _labelled_rows(dataset.without(texts), held_out)


def _labelled_rows(training: Any, held_out: RowDataset) -> Splits:
    def score(encoder: Any, _: bool) -> EvalResult:
        inputs, labels = zip(*held_out.examples)
        return _by_item(score_labels(encoder, inputs, labels), "accuracy", "accuracy", "rows")

    groups = independent_groups([example.texts[:1] for example in held_out.examples])
    return training, Validation(score, fingerprint(held_out.rows), groups)


def _reranker(dataset: RowDataset, rows: list[Any]) -> Splits:
    """Validate by nDCG if the rows rank documents for queries, and otherwise by a correlation."""
    queries = list(ranked_queries(rows))

    def score(encoder: Any, _: bool) -> EvalResult:
        measures, by_query, by_row = score_graded_rows(encoder, rows)
        if queries:
            return measures, Score("nDCG@10", measures["ndcg@10"], by_query, "queries")
        return measures, Score("Spearman", measures["spearman"], by_row, "pairs")

    if queries:
        held_out = [row[0] for row in rows]
        groups = independent_groups([(query,) for query in queries])
    else:
        held_out = [text for row in rows for text in row[:2]]
        groups = independent_groups([row[:2] for row in rows])
    return dataset.without(held_out), Validation(score, fingerprint(rows), groups)


def _image_classifier(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    pictures = load_images(data, labelled=True)
    digests = [pixel_digest(picture) for picture in pictures]

    def score(encoder: Any, _: bool) -> EvalResult:
        scores = score_labels(encoder, list(pictures), [picture.label for picture in pictures])
        return _by_item(scores, "accuracy", "accuracy", "images")

    groups = independent_groups([(digest,) for digest in digests])
    return dataset.without(digests), Validation(score, fingerprint(pictures), groups)


def _probe(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    pictures = load_images(data, labelled=True)

    def score(encoder: Any, _: bool) -> EvalResult:
        return _by_item(probe_halves(encoder, pictures), "linear", "linear probe", "images")

    training = dataset.without(map(pixel_digest, pictures))
    return training, Validation(score, fingerprint([(picture, picture.label) for picture in pictures]))


def _tagger(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    texts = load_tagged(data, **read_options)
    joined = list(TaggedDataset(texts).inputs())

    def score(encoder: Any, _: bool) -> EvalResult:
        """Score by F1. The bootstrap needs a value for each text, so each gets F1 plus its effect on F1."""
        counts = count_entities(encoder, texts)
        measures = entity_measures(counts)
        f1 = measures["f1"]
        right, predicted, gold = counts.T
        mean_count = np.mean(predicted + gold) or 1
        influence = (100 * 2 * right - f1 * (predicted + gold)) / mean_count  # of mean 0
        return measures, Score("F1", f1, f1 + influence, "texts")

    groups = independent_groups([(text,) for text in joined])
    return dataset.without(joined), Validation(score, fingerprint(texts), groups)


def _reasoner(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    documents = load_documents(data, **read_options)

    def score(encoder: Any, _: bool) -> EvalResult:
        scores = score_answers(encoder, documents)
        if "f1" in scores:
            return _by_item(scores, "f1", "F1", "questions")
        return _by_item(scores, "accuracy", "accuracy", "documents")

    texts = [document.texts for document in documents]
    training = dataset.without(itertools.chain(*texts))
    groups = independent_groups([parts[:1] for parts in texts])
    return training, Validation(score, fingerprint(documents), groups)


def _pretraining(objective: Any, dataset: Any, data: Any, read_options: dict[str, Any]) -> Splits:
    held_out = CorpusDataset(data, objective.layouts, read_options, dict.fromkeys(objective.extra_files()))

    @functools.cache
    def examples() -> Sequence[Any]:
        # A mapped file outlives its name, so the examples outlive this block.
        with TokenCache() as cache:
            length = objective.tokenize.max_length
            return objective.make_examples(held_out, objective.encoder, length, cache)[0]

    def score(encoder: Any, _: bool) -> EvalResult:
        """Score by the first task's loss."""
        measures, losses = evaluate_pretraining(objective, examples())
        if not losses:  # the text is too short to hold a target
            return measures, Score("loss", 0.0, np.empty(0), "targets", is_loss=True)
        key, items = next(iter(losses.items()))
        return measures, Score(key.replace("_", " "), measures[key], items, "targets", is_loss=True)

    return dataset.without(held_out.inputs()), Validation(score, fingerprint([held_out.fingerprint]))


EVALUATORS: dict[str, Callable[[Any, Any, Any, dict[str, Any]], Splits]] = {
    "sts": _sentence_vectors,
    "teacher": _sentence_vectors,
    "retrieval": _retrieval,
    "classifier": _classifier,
    "tagger": _tagger,
    "reasoner": _reasoner,
    "pretraining": _pretraining,
    "probe": _probe,
    "image classifier": _image_classifier,
}
