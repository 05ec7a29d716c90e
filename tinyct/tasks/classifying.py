"""Label texts, or pairs of them, with a model's classifier."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError, warn
from tinyct.models.encoder import Encoder, each_text
from tinyct.models.heads import Classifier
from tinyct.nn.batch import Batch
from tinyct.tasks.data import load_examples
from tinyct.text.truncation import Truncation


class Prediction(NamedTuple):
    label: str
    score: float
    scores: dict[str, float]  # of every label


def classifier_of(encoder: Encoder) -> Classifier:
    if "classifier" not in getattr(encoder, "heads", ()):
        raise TinyctError("this model has no classifier: train one with the objective classify")
    return encoder.heads["classifier"]


def predict(encoder: Encoder, texts: Iterable[Any]) -> list[Prediction]:
    """For each text, or pair of texts, the likeliest label and its probability."""
    return list(predictions(encoder, texts))


def predictions(encoder: Encoder, texts: Iterable[Any]) -> Iterator[Prediction]:
    head = classifier_of(encoder)
    count, problem = head.facts.get("tinyct_texts"), head.facts.get("problem_type")

    def joined(item: Any) -> tuple[tuple[int, int], ...]:
        parts = (item,) if isinstance(item, str) else item
        if not isinstance(parts, tuple | list) or len(parts) not in ((count,) if count else (1, 2)):
            raise TinyctError(
                f"this classifier takes {'pairs of texts' if count == 2 else 'texts'}, not {item!r:.60}"
            )
        return tuple(zip(*tokenize.joined(parts)))

    def run(batch: list[Any]) -> Tensor:
        ids, segments = zip(*(zip(*sequence) for sequence in batch))
        return encoder.classify(Batch.pack(ids, None, segments))

    with Truncation(encoder.tokenizer, encoder.max_seq_length) as tokenize:
        for x in encoder.in_batches(run, map(joined, each_text(texts))):
            if problem == "multi_label_classification" or (x.shape[1] == 1 and problem != "regression"):
                x = (1 + np.tanh(x / 2)) / 2  # the sigmoid
            elif problem != "regression":
                x = np.exp(x - x.max(axis=1, keepdims=True))
                x /= x.sum(axis=1, keepdims=True)
            for row, best in zip(x.tolist(), x.argmax(axis=1)):
                yield Prediction(head.labels[best], row[best], dict(zip(head.labels, row)))


def evaluate_classifier(encoder: Encoder, data: Any, **reading: Any) -> dict[str, float]:
    """Accuracy, 0 to 100, on labelled texts or pairs."""
    head, layouts = classifier_of(encoder), ("labelled text", "labelled pair")
    count = head.facts.get("tinyct_texts")
    rows = load_examples(data, layouts[count - 1 : count] if count else layouts, **reading)
    # A file may number the labels that a checkpoint names, or write them in another case.
    known = (
        {str(n): label for n, label in enumerate(head.labels)}
        if not any(map(str.isdecimal, head.labels))
        else {}
    )
    known |= {label.lower(): label for label in head.labels}
    gold = [row[-1] if row[-1] in head.labels else known.get(row[-1].lower()) for row in rows]
    if not rows:
        raise TinyctError("there are no labelled rows to evaluate on")
    if unknown := gold.count(None):
        example = rows[gold.index(None)][-1]
        warn(f"{unknown:,} of {len(rows):,} rows have a label that the model lacks, such as {example!r}")
    found = predictions(encoder, (row[:-1] for row in rows))
    return {"accuracy": 100 * float(np.mean([guess.label == label for guess, label in zip(found, gold)]))}
