"""Word vectors: the nearest words, and agreement with people's similarities and with analogies."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.data.word_benchmarks import read_word_tests
from tinyct.errors import TinyctError, check_count
from tinyct.io.storage.word2vec import read_vectors
from tinyct.io.tables.source import Source
from tinyct.models.checkpoints.families import WORDS
from tinyct.models.checkpoints.sentence_transformers_folder import word_table
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.embedding import unit_rows
from tinyct.tasks.evaluation.metrics import spearman
from tinyct.tasks.search.knn import nearest
from tinyct.text.tokenizer import check_text

Model = Encoder | str | os.PathLike[str]  # word vectors, or the path of a file in one of word2vec's formats


class Vocabulary:
    def __init__(self, model: Model) -> None:
        if isinstance(model, TextEncoder) and model.origin.family is WORDS:
            self.words, vectors = word_table(model.tokenizer, model.transformer)
        elif isinstance(model, str | os.PathLike):
            self.words, vectors = read_vectors(Source(model))
        else:
            raise TinyctError(
                "this model has no vectors of whole words: train one with skipgram, cbow or glove"
            )
        self.vectors = unit_rows(vectors)
        self.rows: dict[str, int] = {}
        for row, word in enumerate(self.words):  # of equals, the first counts
            self.rows.setdefault(word, row)
        for row, word in enumerate(self.words):
            self.rows.setdefault(word.lower(), row)

    def row(self, word: str) -> int:
        """Return a word's row, matched as it is written or else in any case, or -1 if it is unknown."""
        return self.rows.get(check_text(word), self.rows.get(word.lower(), -1))

    def nearest(self, given: np.ndarray, signs: Sequence[int], top: int) -> list[list[tuple[int, float]]]:
        """Return, for each row of `given`, the other words nearest to the signed sum of its words."""
        queries = unit_rows(np.einsum("nkd,k->nd", self.vectors[given], np.array(signs, np.float32)))
        all_scores, all_rows = nearest(queries, self.vectors, top + len(signs))
        found = []
        for query_words, rows, scores in zip(given.tolist(), all_rows.tolist(), all_scores.tolist()):
            hits = [(row, score) for row, score in zip(rows, scores) if row not in query_words]
            found.append(hits[:top])
        return found


def nearest_words(
    model: Model, words: str | Sequence[str], top: int = 10, *, minus: str | Sequence[str] = ()
) -> list[tuple[str, float]]:
    """Return the words nearest to the sum of the unit vectors of `words` less `minus`, with cosines."""
    vocabulary = Vocabulary(model)
    added = [words] if isinstance(words, str) else list(words)
    subtracted = [minus] if isinstance(minus, str) else list(minus)
    given = added + subtracted
    if not given:
        raise TinyctError("give a word")
    rows = [vocabulary.row(word) for word in given]
    if -1 in rows:
        raise TinyctError(f"{given[rows.index(-1)]!r} is not in the vocabulary")
    signs = [1] * len(added) + [-1] * len(subtracted)
    (hits,) = vocabulary.nearest(np.array([rows]), signs, check_count("top", top, 1))
    return [(vocabulary.words[row], score) for row, score in hits]


def evaluate_words(model: Model, data: Any, **read_options: Any) -> dict[str, float]:
    """Return Spearman on scored pairs, or accuracy on analogies, and the coverage, all times 100.

    The coverage is the share of the rows whose words are all known. Only those are scored.
    """
    vocabulary = Vocabulary(model)
    rows = list(read_word_tests(Source(data, **read_options)))
    are_analogies = bool(rows) and len(rows[0]) == 4
    width = 4 if are_analogies else 2
    ids = np.array([[vocabulary.row(word) for word in row[:width]] for row in rows], int).reshape(-1, width)
    known = (ids >= 0).all(axis=1)
    if known.sum() < (1 if are_analogies else 2):
        raise TinyctError(
            f"the vocabulary has all the words of {known.sum()} of the {len(rows):,} rows: too few"
        )
    coverage = 100 * float(known.mean())
    if are_analogies:
        return {"accuracy": 100 * _analogy_accuracy(vocabulary, ids[known]), "coverage": coverage}
    cosines = vocabulary.vectors[ids[known]].prod(axis=1).sum(axis=1)
    scores = np.array([row[2] for row in rows])[known]
    return {"spearman": 100 * spearman(cosines, scores), "coverage": coverage}


def _analogy_accuracy(vocabulary: Vocabulary, ids: np.ndarray) -> float:
    """Return the accuracy, ignoring case: Queen is right for queen, and King is excluded with king."""
    lower = [word.lower() for word in vocabulary.words]
    spellings = Counter(lower)
    most_excluded = max(sum(spellings[lower[row]] - 1 for row in given) for given in ids[:, :3].tolist())
    all_hits = vocabulary.nearest(ids[:, :3], [-1, 1, 1], 1 + most_excluded)
    right = []
    for (*given, answer), hits in zip(ids.tolist(), all_hits):
        excluded = {lower[row] for row in given}
        guess = next((lower[row] for row, _ in hits if lower[row] not in excluded), None)
        right.append(guess == lower[answer])
    return float(np.mean(right))
