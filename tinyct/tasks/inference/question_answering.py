"""Label a long text, or answer a question on it, from the few blocks that a judge recalls."""

import itertools
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tinyct.autograd.basic import widen
from tinyct.data.long_documents import QAExample, load_documents
from tinyct.errors import TinyctError
from tinyct.models.architectures.cogltx import Document, best_span, pack, recall
from tinyct.models.checkpoints.weights import finite_output
from tinyct.models.sequence_classification import class_logits
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.evaluation.metrics import percentages, softmax
from tinyct.text.tokenizer.truncation import Truncation

MEMORIES = 16  # judged at a time
Choose = Callable[[TextEncoder, Document], dict[int, float]]  # the blocks to read, in order, and their scores


class Evidence(NamedTuple):
    start: int  # in characters
    end: int
    score: float
    text: str


class Prediction(NamedTuple):
    label: str  # or the answer
    score: float
    scores: dict[str, float]  # of every label
    blocks: tuple[Evidence, ...] = ()  # what it relied on, if it read only some of the text


def is_reasoner(encoder: object) -> TypeGuard[TextEncoder]:
    return isinstance(encoder, TextEncoder) and ("judge" in encoder.heads or "span" in encoder.heads)


def by_judge(encoder: TextEncoder, document: Document) -> dict[int, float]:
    def score(memories: Iterable[list[int]]) -> Iterator[np.ndarray]:
        memories = iter(memories)
        while some := [*itertools.islice(memories, MEMORIES)]:
            scores = finite_output(judge.scores([*map(document.memory, some)], encoder.dtype).data)
            yield from np.split(scores, np.cumsum([*map(len, some)])[:-1])

    judge = encoder.heads["judge"]
    return recall(document.blocks, document.room, score, judge.options["rounds"])


def by_words(encoder: TextEncoder, document: Document) -> dict[int, float]:
    scores = document.blocks.resemblance(*document.query)
    return {n: float(scores[n]) for n in document.blocks.best(scores, document.room)}


def reason(
    encoder: TextEncoder, examples: Iterable[QAExample], choose: Choose | None = None
) -> Iterator[Prediction]:
    """A model that answers questions but has no judge reads the blocks most like the question."""
    choose = choose or (by_judge if "judge" in encoder.heads else by_words)
    hints = encoder.heads["judge"].options["hints"] if "judge" in encoder.heads else ()
    with Truncation(encoder.tokenizer, encoder.max_seq_length) as tokenize:
        for example in examples:
            document = Document(example.query, example.text, tokenize, hints)
            with encoder.inference():
                chosen = choose(encoder, document)
                found = _read(encoder, document, [*chosen])
            spans = {document.blocks.span(n): score for n, score in chosen.items()}
            yield found._replace(
                blocks=tuple(Evidence(a, b, x, example.text[a:b]) for (a, b), x in spans.items())
            )


def _read(encoder: TextEncoder, document: Document, numbers: list[int]) -> Prediction:
    memory = document.memory(numbers)
    if "span" in encoder.heads:
        logits = encoder.heads["span"](widen(encoder.transformer(pack([memory]), encoder.dtype)))
        return Prediction(*best_span(document, memory, finite_output(logits.data)), {})
    (p,) = softmax(finite_output(class_logits(encoder, pack([memory])).data))
    labels = encoder.heads["classifier"].labels
    return Prediction(labels[p.argmax()], float(p.max()), dict(zip(labels, p.tolist())))


def evaluate_reasoner(
    encoder: TextEncoder, data: Any, *, choose: Choose | None = None, **reading: Any
) -> dict[str, float]:
    """Accuracy; or the answers' F1 and exact match. Where facts are marked, the share that was read whole."""
    return percentages(score_answers(encoder, data, choose, **reading))


def score_answers(
    encoder: TextEncoder, data: Any, choose: Choose | None = None, **reading: Any
) -> dict[str, list[Any]]:
    """Those measures for each example, or each fact, from 0 to 1."""
    if not is_reasoner(encoder):
        raise TinyctError("this model answers no questions: train one with the objective cogltx")
    examples = load_documents(data, **reading)
    scores: dict[str, list[Any]] = defaultdict(list)
    answers = "span" in encoder.heads
    if any((example.answer if answers else example.label) is None for example in examples):
        raise TinyctError(f"this model gives {'answers' if answers else 'labels'}, and the data has none")
    for example, found in zip(examples, [*reason(encoder, examples, choose)]):
        if answers:
            given = _words(found.label)
            right = _words(example.answer or "")
            shared = (Counter(given) & Counter(right)).total()
            scores["f1"].append(2 * shared / len(given + right) if given or right else 1)
            scores["exact_match"].append(given == right)
        else:
            scores["accuracy"].append(found.label == example.label)
        unread = bytearray(not char.isspace() for char in example.text) if example.relevant else bytearray()
        for start, end, *_ in found.blocks if example.relevant else ():
            unread[start:end] = bytes(end - start)
        for start, end in example.relevant:
            scores["recall"].append(not any(unread[start:end]))
    return scores


def _words(answer: str) -> list[str]:
    """As SQuAD compares answers: without case, punctuation and articles."""
    plain = answer.lower().translate(dict.fromkeys(map(ord, string.punctuation)))
    return re.sub(r"\b(a|an|the)\b", " ", plain).split()
