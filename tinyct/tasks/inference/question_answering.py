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
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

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
        while batch := list(itertools.islice(memories, MEMORIES)):
            inputs = [document.memory(blocks) for blocks in batch]
            scores = finite_output(judge.scores(inputs, encoder.dtype).data)
            ends = np.cumsum([len(blocks) for blocks in batch])
            yield from np.split(scores, ends[:-1])

    judge = encoder.heads["judge"]
    return recall(document.blocks, document.room, score, judge.options["rounds"])


def by_words(encoder: TextEncoder, document: Document) -> dict[int, float]:
    scores = document.blocks.tfidf_similarity(*document.query)
    return {n: float(scores[n]) for n in document.blocks.best(scores, document.room)}


def reason(
    encoder: TextEncoder, examples: Iterable[QAExample], choose: Choose | None = None
) -> Iterator[Prediction]:
    """Yield each example's prediction. A model without a judge reads the blocks most like the question."""
    choose = choose or (by_judge if "judge" in encoder.heads else by_words)
    hints = encoder.heads["judge"].options["hints"] if "judge" in encoder.heads else ()
    with TruncatingTokenizer(encoder.tokenizer, encoder.max_seq_length) as tokenize:
        for example in examples:
            document = Document(example.query, example.text, tokenize, hints)
            with encoder.inference():
                chosen = choose(encoder, document)
                prediction = _predict(encoder, document, list(chosen))
            spans = {document.blocks.span(n): score for n, score in chosen.items()}
            evidence = [Evidence(a, b, score, example.text[a:b]) for (a, b), score in spans.items()]
            yield prediction._replace(blocks=tuple(evidence))


def _predict(encoder: TextEncoder, document: Document, blocks: list[int]) -> Prediction:
    memory = document.memory(blocks)
    if "span" in encoder.heads:
        logits = encoder.heads["span"](widen(encoder.transformer(pack([memory]), encoder.dtype)))
        return Prediction(*best_span(document, memory, finite_output(logits.data)), {})
    (p,) = softmax(finite_output(class_logits(encoder, pack([memory])).data))
    labels = encoder.heads["classifier"].labels
    return Prediction(labels[p.argmax()], float(p.max()), dict(zip(labels, p.tolist())))


def evaluate_reasoner(
    encoder: TextEncoder, data: Any, *, choose: Choose | None = None, **read_options: Any
) -> dict[str, float]:
    """Return the accuracy, or the answers' F1 and exact match; and the recall of any supporting facts."""
    return percentages(score_answers(encoder, data, choose, **read_options))


def score_answers(
    encoder: TextEncoder, data: Any, choose: Choose | None = None, **read_options: Any
) -> dict[str, list[Any]]:
    """Return the metrics of `evaluate_reasoner` for each example, or each supporting fact, from 0 to 1."""
    if not is_reasoner(encoder):
        raise TinyctError("this model answers no questions: train one with the objective cogltx")
    examples = load_documents(data, **read_options)
    scores: dict[str, list[Any]] = defaultdict(list)
    answers = "span" in encoder.heads
    if any((example.answer if answers else example.label) is None for example in examples):
        raise TinyctError(f"this model gives {'answers' if answers else 'labels'}, and the data has none")
    for example, prediction in zip(examples, list(reason(encoder, examples, choose))):
        if answers:
            predicted = _answer_tokens(prediction.label)
            gold = _answer_tokens(example.answer or "")
            shared = (Counter(predicted) & Counter(gold)).total()
            scores["f1"].append(2 * shared / len(predicted + gold) if predicted or gold else 1)
            scores["exact_match"].append(predicted == gold)
        else:
            scores["accuracy"].append(prediction.label == example.label)
        if example.relevant:  # a supporting fact is recalled if the chosen blocks cover all but its spaces
            unread = np.array([not char.isspace() for char in example.text], bool)
            for block in prediction.blocks:
                unread[block.start : block.end] = False
            scores["recall"] += [not unread[start:end].any() for start, end in example.relevant]
    return scores


def _answer_tokens(answer: str) -> list[str]:
    """Return an answer's words as SQuAD compares them: without case, punctuation and articles."""
    plain = answer.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", plain).split()
