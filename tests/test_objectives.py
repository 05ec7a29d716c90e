import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import TEXTS, tiny_encoder
from tinyct import Tensor, gradcheck
from tinyct.autograd.noise import fold
from tinyct.models.pooling import MODES, Pooling
from tinyct.nn import normal
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.base import duplicates
from tinyct.text.truncation import Truncation
from tinyct.text.views import VIEWS, TokenViews

TOKENIZER = tiny_encoder().tokenizer
SINGLES = [(text,) for text in TEXTS[:4]]


def prepared(name, examples=SINGLES, pooling="mean", **settings):
    encoder, objective = tiny_encoder(width=8, hidden=12), OBJECTIVES[name](**settings)
    encoder.pooling = Pooling((pooling,))
    objective.setup(encoder, Truncation(encoder.tokenizer, 32), normal(0, std=0.3))
    for p in objective.parameters():
        p.data = p.data.astype(np.float64)
    return objective, objective.prepare(examples, fold(0, np.arange(len(examples))))


@pytest.mark.parametrize(
    ("name", "pooling"), [*((n, "mean") for n in OBJECTIVES), *(("simcse", m) for m in MODES)]
)
def test_gradient_through_the_whole_model_with_dropout(name, pooling):
    objective, batch = prepared(name, pooling=pooling)
    parameters = objective.parameters()
    assert gradcheck(
        lambda *_: objective.loss(objective.embed(batch), batch), parameters, directions=1, eps=1e-7
    )


@pytest.mark.parametrize("name", OBJECTIVES)
def test_embedding_a_batch_in_parts_gives_the_same_rows(name):
    objective, batch = prepared(name, pooling="cls")
    for whole, *parts in zip(*map(objective.embed, (batch, batch[:1], batch[1:]))):
        np.testing.assert_allclose(np.concatenate([part.data for part in parts]), whole.data, atol=1e-12)


@pytest.mark.parametrize(("name", "candidates"), [("simcse", 4), ("instance", 7)])
def test_identical_embeddings_give_the_log_of_the_candidates(name, candidates):
    objective, batch = prepared(name)
    same = Tensor(np.ones((4, 3)))
    assert objective.loss((same, same), batch).item() == pytest.approx(np.log(candidates))


def test_simcse_views_differ_by_dropout_alone_and_the_head_is_for_cls():
    objective, batch = prepared("simcse")
    first, second = objective.embed(batch)
    assert all(a.ids == b.ids for a, b in batch) and (first.data != second.data).all()
    assert objective.projection is None and prepared("simcse", pooling="cls")[0].projection


def test_pairs_that_share_a_text_are_not_negatives_and_no_row_is_lost():
    a, b, c, d, e, f = TEXTS[:6]
    objective, batch = prepared("instance", [(a, d), (b, d.upper()), (e, f), (c, a)])
    labels = duplicates(batch)
    assert labels[0] == labels[1] == labels[3] != labels[2]
    assert batch[0][1].ids == TOKENIZER.encode(d)  # the user's own views are left as they are
    same = Tensor(np.ones((4, 3)))
    assert objective.loss((same, same), batch).item() == pytest.approx((3 * np.log(3) + np.log(7)) / 4)


def test_instance_views_of_a_text_differ():
    assert all(a.ids != b.ids for a, b in prepared("instance", views=("replace",), rate=1.0)[1])


@pytest.mark.parametrize("name", VIEWS)
@given(
    text=st.sampled_from(["", "a", *TEXTS]), key=st.integers(0, 2**32 - 1), rate=st.sampled_from([0, 0.3, 1])
)
def test_views_keep_special_tokens_some_text_and_the_length_limit(name, text, key, rate):
    ids, change = TOKENIZER.encode(text), TokenViews(TOKENIZER, [name], rate)
    view = change(ids, key, len(ids) + 2)
    assert view == change(ids, key, len(ids) + 2) and ids == TOKENIZER.encode(text)
    assert (view[0], view[-1]) == (ids[0], ids[-1]) and min(len(ids), 3) <= len(view) <= len(ids) + 2
    assert set(view[1:-1]) & TOKENIZER.special_ids <= {TOKENIZER.mask_id}
    assert rate or view == ids


def test_each_view_does_what_it_says_at_its_rate():
    ids = TOKENIZER.encode(" ".join(TEXTS * 40))
    mask, delete, replace, insert, swap = (
        TokenViews(TOKENIZER, [name], 0.15)(ids, 0, 10**6) for name in VIEWS
    )
    picked = pytest.approx(0.15 * len(ids), rel=0.15)
    assert mask.count(TOKENIZER.mask_id) == picked and (np.array(replace) != ids).sum() == picked
    assert len(ids) - len(delete) == picked and len(insert) - len(ids) == picked
    assert swap != ids and sorted(swap) == sorted(ids)
