"""Label texts, pairs of them or images with a model's classifier."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.data.examples import load_examples
from tinyct.data.images import image_files, load_images
from tinyct.data.long_documents import documents_from_list
from tinyct.errors import TinyctError, warn
from tinyct.io.tables.cells import as_score
from tinyct.models.encoder import Encoder
from tinyct.models.heads import VectorClassifier
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.pooling import DENSE_ACTIVATIONS
from tinyct.models.sequence_classification import all_logits, score_activation
from tinyct.models.text_encoder import iter_texts, require_text_encoder
from tinyct.tasks.evaluation.graded_pairs import score_graded_rows
from tinyct.tasks.evaluation.metrics import percentages, softmax
from tinyct.tasks.inference.question_answering import Prediction, evaluate_reasoner, is_reasoner, reason
from tinyct.tasks.inference.tag import find_entities, is_tagger

TAKES = {1: "texts", 2: "pairs of texts"}
LAYOUTS = {None: ("labelled text", "labelled pair"), 1: ("labelled text",), 2: ("labelled pair",)}


def classifier_of(encoder: Encoder) -> Any:
    """Return the model's classification head: a Classifier, a VectorClassifier, or GPT's GPTTask."""
    if is_tagger(encoder):
        raise TinyctError("this model tags words, and has no classifier: score it with eval tags")
    heads = getattr(encoder, "heads", {})
    if not (head := heads.get("gpt_task") or heads.get("classifier") or heads.get("vector_classifier")):
        raise TinyctError("this model has no classifier: train one with few-shot or classify")
    return head


def predict(encoder: Encoder, texts: Iterable[Any]) -> list[Any]:
    """Return, for each text or pair of texts, the likeliest label or answer and its probability.

    A tagger gives a list of entities for each text, or list of words.
    """
    if is_tagger(encoder):
        return list(find_entities(encoder, texts))
    return list(predictions(encoder, texts))


def predictions(encoder: Encoder, texts: Iterable[Any]) -> Iterator[Prediction]:
    if isinstance(encoder, ImageEncoder):
        if "classifier" not in encoder.heads:
            raise TinyctError("this model has no classifier: train one with simclr2 and task=finetune")
        for x in encoder.each(encoder.logits, image_files(texts)):
            yield from _likeliest(x, "Sigmoid" if len(encoder.labels) == 1 else "Softmax", encoder.labels)
        return
    if is_reasoner(encoder):
        rows = [texts] if isinstance(texts, dict) else iter_texts(texts)
        yield from reason(encoder, documents_from_list(rows, labelled=False))
        return
    head = classifier_of(encoder)
    encoder = require_text_encoder(encoder)
    count = head.config_entries.get("tinyct_texts")
    activation = score_activation(head)
    allowed_counts = (count,) if count else (1, 2)

    def checked(item: Any) -> Any:
        parts = (item,) if isinstance(item, str) else item
        if not isinstance(parts, tuple | list) or len(parts) not in allowed_counts:
            need = TAKES.get(count or 1) or f"a context and {count - 1} choices"
            raise TinyctError(f"this classifier takes {need}, not {item!r:.60}")
        return parts

    examples = map(checked, iter_texts(texts))
    if isinstance(head, VectorClassifier):
        vectors = encoder.truncated(head.width).stream((text for (text,) in examples), unit=True)
        logits: Iterator[np.ndarray] = map(head.logits, vectors)
    else:
        logits = all_logits(encoder, examples)
    for x in logits:
        yield from _likeliest(x, activation, head.labels)


def _likeliest(logits: np.ndarray, activation: str, labels: list[str]) -> Iterator[Prediction]:
    """Yield each row's prediction. Classes with one name, as ImageNet's two cranes, add up their scores."""
    if activation == "Softmax":
        scores = softmax(logits)
    else:
        scores = DENSE_ACTIVATIONS[activation](Tensor(logits)).data
    for row, best in zip(scores.tolist(), scores.argmax(axis=1)):
        by_name = dict.fromkeys(labels, 0.0)
        for label, score in zip(labels, row):
            by_name[label] += score
        yield Prediction(labels[best], row[best], by_name)


def evaluate_classifier(encoder: Encoder, data: Any, **read_options: Any) -> dict[str, float]:
    """Return the accuracy, from 0 to 100, on labelled texts, pairs, choices or images.

    A model with one output, such as a reranker, is scored by how it orders the rows.
    """
    if is_reasoner(encoder):
        return evaluate_reasoner(encoder, data, **read_options)
    if isinstance(encoder, ImageEncoder):
        images = load_images(data, True, **read_options)
        return percentages(score_labels(encoder, list(images), [image.label for image in images]))
    head = classifier_of(encoder)
    if len(head.labels) == 1:
        rows = load_examples(data, ("graded pair", "labelled text"), **read_options)
        graded = [(*texts, as_score(str(label))) for *texts, label in rows]
        if any(row[-1] is None for row in graded):
            raise TinyctError("this model gives one score, so each label should be a number")
        return score_graded_rows(require_text_encoder(encoder), graded)[0]
    layouts = LAYOUTS.get(head.config_entries.get("tinyct_texts"), ("choice",))
    rows = load_examples(data, layouts, **read_options)
    return percentages(score_labels(encoder, [row[:-1] for row in rows], [row[-1] for row in rows]))


def score_labels(encoder: Encoder, inputs: Sequence[Any], labels: Sequence[str]) -> dict[str, list[bool]]:
    """Return, for each input, whether its label is predicted."""
    if not inputs:
        raise TinyctError("there are no labelled rows to evaluate on")
    classes = encoder.labels if isinstance(encoder, ImageEncoder) else classifier_of(encoder).labels
    gold = _as_classes(list(labels), classes)
    found = predictions(encoder, inputs)
    return {"accuracy": [prediction.label == label for prediction, label in zip(found, gold)]}


def _as_classes(labels: list[str], classes: list[str]) -> list[str | None]:
    """Return the model's class for each label. A file may write them in another case, or number them."""
    names = {name.lower(): name for name in classes}
    numbers: dict[str, str] = {}
    if not any(map(str.isdecimal, classes)):
        numbers = {str(n): name for n, name in enumerate(classes)}
    gold = [label if label in classes else names.get(label.lower(), numbers.get(label)) for label in labels]
    used = set(labels)
    guessed = [f"{n} as {name!r}" for n, name in numbers.items() if n in used and name != f"LABEL_{n}"]
    if guessed:
        shown = ", ".join(guessed[:20]) + (", ..." if len(guessed) > 20 else "")
        warn(f"the labels are numbers and the model's are names: reading {shown} (if wrong, write the names)")
    if None in gold and classes:
        unknown = f"{gold.count(None):,} of {len(labels):,} rows"
        warn(f"{unknown} have a label that the model lacks, such as {labels[gold.index(None)]!r}")
    return gold
