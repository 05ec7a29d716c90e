"""What is known, before any training, of which blocks of a long text matter."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tinyct.io.documents import LongExample, Span
from tinyct.models.judge import Document


def first_levels(examples: Sequence[LongExample], documents: list[Document]) -> Iterator[np.ndarray]:
    """2 for a block that is marked or holds the answer. Without marks, 1 for a likely block or two."""
    telling = telling_tokens(examples, documents)
    for example, document in zip(examples, documents):
        blocks, weights = document.blocks, telling[example.label]
        levels = 2 * blocks.touching([*example.relevant, *find_answer(example)])
        if not example.relevant:
            if document.query:
                scores = blocks.resemblance(*document.query)
            else:
                scores = np.array([max((weights[token] for token in ids), default=0) for ids in blocks])
            best = np.argsort(-scores, kind="stable")[:2]
            levels[[n for n in best if 2 * scores[n] >= scores[best[0]]]] += 1
        yield levels.clip(max=2)


def find_answer(example: LongExample) -> list[Span]:
    """One place where it stands as whole words, by choice in a marked sentence. Yes and no have none."""
    if example.label is not None or not example.answer or example.answer.lower() in ("yes", "no"):
        return []
    words = r"\s+".join(map(re.escape, example.answer.split()))
    pattern = re.compile(rf"(?<![a-z\d]){words}(?![a-z\d])", re.IGNORECASE)
    places = (pattern.search(example.text, *span) for span in (*example.relevant, (0, len(example.text))))
    return [found.span() for found in places if found][:1]


def telling_tokens(examples: Sequence[LongExample], documents: list[Document]) -> dict[Any, dict[int, float]]:
    """For each label and token: how much likelier than others its texts are to hold it, for its noise."""
    holders: dict[Any, Counter[int]] = defaultdict(Counter)
    for example, document in zip(examples, documents):
        holders[example.label].update({token for ids in document.blocks for token in ids})
    sizes = Counter(example.label for example in examples)
    usual = {token: n / len(examples) for token, n in sum(holders.values(), Counter[int]()).items()}
    return {
        label: {token: (n / sizes[label] - usual[token]) / usual[token] ** 0.5 for token, n in counts.items()}
        for label, counts in holders.items()
    }
