"""Word vectors: the nearest words, and agreement with people's similarities and with analogies."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.data.rows import is_file, load_examples
from tinyct.errors import TinyctError, check_count
from tinyct.io.analogies import read_word_tests
from tinyct.io.source import Source
from tinyct.io.word_vectors import read_vectors
from tinyct.models.encoder import Encoder
from tinyct.models.families import WORDS
from tinyct.models.sentence_folder import word_table
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.metrics import spearman
from tinyct.tasks.neighbours import nearest
from tinyct.tasks.vectors import unit_rows
from tinyct.text.tokenizer import check_text

Model = Encoder | str | os.PathLike[str]  # word vectors, or the path of a file in word2vec's text format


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
        numbered = [*enumerate(self.words)][::-1]  # of equals, the first counts
        self.rows = {word.lower(): n for n, word in numbered} | {word: n for n, word in numbered}

    def row(self, word: str) -> int:
        """As it is written, or else in any case; -1 if it is unknown."""
        return self.rows.get(check_text(word), self.rows.get(word.lower(), -1))

    def nearest(self, given: np.ndarray, signs: Sequence[int], top: int) -> list[list[tuple[int, float]]]:
        """For each row of `given`, the words nearest to the signed sum of its words, those aside."""
        queries = unit_rows(np.einsum("nkd,k->nd", self.vectors[given], np.array(signs, np.float32)))
        scores, rows = (x.tolist() for x in nearest(queries, self.vectors, top + len(signs)))
        return [
            [hit for hit in zip(*each) if hit[0] not in own][:top]
            for own, *each in zip(given.tolist(), rows, scores)
        ]


def nearest_words(
    model: Model, words: str | Sequence[str], top: int = 10, *, minus: str | Sequence[str] = ()
) -> list[tuple[str, float]]:
    """Words and their cosines with the sum of `words` less those of `minus`, each of length 1."""
    vocabulary = Vocabulary(model)
    plus, less = ([x] if isinstance(x, str) else [*x] for x in (words, minus))
    rows = [*map(vocabulary.row, plus + less)]
    if -1 in rows or not rows:
        raise TinyctError(
            f"{(plus + less)[rows.index(-1)]!r} is not in the vocabulary" if rows else "give a word"
        )
    (hits,) = vocabulary.nearest(
        np.array([rows]), [1] * len(plus) + [-1] * len(less), check_count("top", top, 1)
    )
    return [(vocabulary.words[row], score) for row, score in hits]


def evaluate_words(model: Model, data: Any, **reading: Any) -> dict[str, float]:
    """Spearman on scored pairs, or accuracy on analogies; and the coverage. All are times 100.

    The coverage is the share of the rows whose words are all known. Only those are scored.
    """
    vocabulary = Vocabulary(model)
    if is_file(data):
        rows = list(read_word_tests(Source(data, **reading)))
    elif isinstance(data, list | tuple) and all(
        isinstance(row, tuple | list) and len(row) == 4 for row in data
    ):
        rows = list(data)
    else:
        rows = load_examples(data, ("scored pair",), **reading)
    width = 4 if rows and len(rows[0]) == 4 else 2
    ids = np.array([[*map(vocabulary.row, row[:width])] for row in rows], int).reshape(-1, width)
    known = (ids >= 0).all(axis=1)
    if known.sum() < (1 if width == 4 else 2):
        raise TinyctError(
            f"the vocabulary has all the words of {known.sum()} of the {len(rows):,} rows: too few"
        )
    ids = ids[known]
    coverage = 100 * float(known.mean())
    if width == 4:
        guesses = [hits[0][0] if hits else -1 for hits in vocabulary.nearest(ids[:, :3], [-1, 1, 1], 1)]
        return {"accuracy": 100 * float(np.mean(guesses == ids[:, 3])), "coverage": coverage}
    cosines = vocabulary.vectors[ids].prod(axis=1).sum(axis=1)
    return {
        "spearman": 100 * spearman(cosines, np.array([row[2] for row in rows])[known]),
        "coverage": coverage,
    }
