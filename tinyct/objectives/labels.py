"""What objectives make of their examples' labels: classes, or a range of scores."""

from collections.abc import Sequence

from tinyct.data.examples import Example
from tinyct.errors import TinyctError
from tinyct.models.heads import Classifier
from tinyct.objectives.base import Context


def classes(examples: Sequence[Example]) -> dict[str, int]:
    """Return each label's class index. Labels that are numbers keep their order, and 0, 1, 2 their values."""
    labels = {example.label for example in examples}
    names = sorted(labels, key=lambda name: (len(name) if name.isdecimal() else 99, name))
    if len(names) < 2:
        raise TinyctError(f"training needs at least two classes, and every label is {names[0]!r}")
    return {name: n for n, name in enumerate(names)}


def classifier(context: Context, texts: int) -> tuple[Classifier, dict[str, int]]:
    """Return the model's classifier, or a new one if it lacks a label; and each label's class index."""
    heads = context.encoder.heads
    labels = classes(context.examples)
    if "classifier" in heads and not set(labels) <= set(heads["classifier"].labels):
        del heads["classifier"]
    head = context.encoder.head("classifier", context.init, labels=labels)
    head.config_entries = {"tinyct_texts": texts, "problem_type": None}
    return head, {name: n for n, name in enumerate(head.labels)}


def reranker(context: Context) -> Classifier:
    """Return the model's classifier if it has one output, or else a new one that has."""
    heads = context.encoder.heads
    if "classifier" in heads and len(heads["classifier"].labels) != 1:
        del heads["classifier"]
    head = context.encoder.head("classifier", context.init, labels=["score"])
    head.config_entries = {"problem_type": None} | head.config_entries | {"tinyct_texts": 2}
    return head


def score_range(examples: Sequence[Example]) -> tuple[float, float]:
    """Return the scores that stand for 0 and 1: those very numbers, unless a score lies outside them."""
    low = min(example.label for example in examples)
    high = max(example.label for example in examples)
    if low == high:
        raise TinyctError(f"training needs pairs with different scores, and every score is {low:g}")
    return (0, 1) if low >= 0 and high <= 1 else (low, high)
