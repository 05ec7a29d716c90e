"""Rows with several positives and negatives; and queries and documents, each with its own prompt."""

import numpy as np
import pytest

import tinyct
from helpers import SCORED, TEXTS, assert_gradient_through_all, set_up, tiny_encoder
from tinyct import Tensor, TinyctError, gradcheck
from tinyct.autograd.noise import fold
from tinyct.losses import info_nce
from tinyct.models.pooling import Pooling

RAGGED = [
    (TEXTS[0], [TEXTS[1]], [TEXTS[2], TEXTS[3]]),
    (TEXTS[4], [TEXTS[5], TEXTS[6]], []),
    (TEXTS[7], [TEXTS[8]], [TEXTS[9], TEXTS[5], TEXTS[10]]),  # one negative is the row before's positive
]


def by_definition(a, positives, negatives, t, weight=1):
    """`positives` and `negatives` hold (row, vector). Each positive is picked in turn."""

    def score(row, vector):
        return np.exp(a[row] @ vector / np.linalg.norm(a[row]) / np.linalg.norm(vector) / t)

    terms = []
    for row, vector in positives:
        rest = sum(score(row, other) for owner, other in positives if owner != row)
        rest += sum(score(row, other) * (weight if owner == row else 1) for owner, other in negatives)
        terms.append(np.log1p(rest / score(row, vector)))
    return np.mean(terms)


@pytest.mark.parametrize("weight", [1, 0.5, 3])
def test_info_nce_takes_any_number_of_positives_and_negatives_for_each_row(weight):
    a, b, c = (np.random.default_rng(n).normal(size=(n, 4)) for n in (3, 5, 6))
    rows = {"positive_rows": [2, 0, 1, 1, 2], "negative_rows": [0, 0, 0, 2, 2, 0]}

    def loss(a, b, c):
        return info_nce(a, b, 0.3, negatives=c, negative_weight=weight, **rows)

    expected = by_definition(
        a, [*zip(rows["positive_rows"], b)], [*zip(rows["negative_rows"], c)], 0.3, weight
    )
    assert loss(a, b, c).item() == pytest.approx(expected)
    assert gradcheck(loss, [Tensor(x, requires_grad=True) for x in (a, b, c)])


def test_info_nce_takes_as_many_for_each_row_along_a_middle_axis():
    a, b, c = (np.random.default_rng(0).normal(size=shape) for shape in [(3, 4), (3, 2, 4), (3, 5, 4)])
    listed = ([(row, x) for row in range(3) for x in each[row]] for each in (b, c))
    assert info_nce(a, b, 0.3, negatives=c, negative_weight=2).item() == pytest.approx(
        by_definition(a, *listed, 0.3, 2)
    )


@pytest.mark.parametrize(
    "rows, cause",
    [([0, 1, 3], "a row from 0 to 2"), ([0, 1], "each of 3 vectors"), ([0, 1, 1], "needs a positive")],
)
def test_rows_that_do_not_fit_are_named(rows, cause):
    with pytest.raises(TinyctError, match=cause):
        info_nce(np.eye(3), np.eye(3), positive_rows=rows)


def prepared(name, data, model=None, **settings):
    objective, examples = set_up(name, data, model or tiny_encoder(), **settings)
    return objective, objective.prepare(examples, fold(0, np.arange(len(examples))))


@pytest.mark.parametrize("settings", [{}, {"similarity": "dot"}])
def test_every_listed_text_is_a_candidate_but_for_a_rows_own_positives(settings):
    objective, batch = prepared("simcse-supervised", RAGGED, **settings)
    embeddings = objective.embed(batch)
    assert [len(x) for x in embeddings] == [3, 4, 5]
    same = [Tensor(np.ones(x.shape)) for x in embeddings]
    assert objective.loss(same, batch).item() == pytest.approx(np.log([9, 7, 7, 9]).mean())


def test_ragged_rows_have_the_right_gradient_whole_or_in_chunks():
    assert_gradient_through_all(*prepared("simcse-supervised", RAGGED, negative_weight=2))
    whole, parts = (
        tinyct.train("simcse-supervised", RAGGED, model=tiny_encoder(), steps=2, chunk_size=n) for n in (3, 1)
    )
    for a, b in zip(whole, parts, strict=True):
        assert a == pytest.approx(b, rel=1e-4)


@pytest.mark.parametrize("name", ["simcse-supervised", "sbert-triplet"])
def test_training_gives_queries_and_documents_the_vectors_that_search_would(name):
    model = tiny_encoder()
    model.prompts = {"query": "now ", "passage": "but then "}
    model.pooling = Pooling(include_prompt=False)
    rows = [TEXTS[:3], TEXTS[3:6]]
    objective, batch = prepared(name, rows, model, dropout=0)
    for x, texts, prompt in zip(
        objective.embed(batch), zip(*rows), ["now ", "but then ", "but then "], strict=True
    ):
        np.testing.assert_allclose(x.data, objective.encoder.encode(texts, prompt=prompt), atol=1e-5)


def test_scored_pairs_are_not_queries_and_documents():
    model = tiny_encoder()
    model.prompts = {"query": "now ", "document": "then "}
    _, batch = prepared("sbert-regress", SCORED, model)
    assert [view.ids for view in batch[0].views] == [*map(model.tokenizer.encode, SCORED[0][:2])]


def test_prompts_that_are_given_are_trained_with_and_saved(tmp_path):
    pairs = [row[:2] for row in SCORED[::2]]
    prompts = {"query_prompt": "now ", "document_prompt": "then "}
    given = tinyct.train("simcse-supervised", pairs, model=tiny_encoder(), steps=1, out=tmp_path, **prompts)
    spelled = [("now " + a, "then " + b) for a, b in pairs]
    assert given == tinyct.train("simcse-supervised", spelled, model=tiny_encoder(), steps=1)
    assert tinyct.Encoder.load(tmp_path).prompts == {"query": "now ", "document": "then "}
