"""Every objective through the whole model, and the invariants of those for sentences."""

import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import (
    CORPUS,
    ROWS,
    TEXT_OBJECTIVES,
    TEXTS,
    assert_gradient_through_all,
    data_for,
    set_up,
    tiny_encoder,
)
from tinyct import Tensor, TinyctError, TinyctWarning, losses, no_grad, train
from tinyct.autograd.noise import fold
from tinyct.models.architectures import gpt_task
from tinyct.models.checkpoints import families
from tinyct.models.pooling import MODES
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.ablations import LOSSES
from tinyct.objectives.sentence.candidates import duplicates
from tinyct.objectives.sentence.consert import AUGMENTATIONS
from tinyct.text.augment import VIEWS, TokenViews
from tinyct.text.long_text import LEARNED, POOLING
from tinyct.training.distributed import Ranks
from tinyct.training.grad_cache import GradCache

TOKENIZER = tiny_encoder().tokenizer
OWN_FAMILY = {"xlnet": families.XLNET, "t5": families.T5, "seq2seq": families.T5, "albert": families.ALBERT}
OWN_FAMILY["gpt"] = families.GPT2
MODES_OF = {"ernie": ["token", "phrase", "entity", "dialogue"]}
MODES_OF["ernie2"] = ["mlm", "capital", "recurs", "reorder", "distance", "discourse", "relevance"]
CASES = [
    *((name, {"mode": mode}) for name in TEXT_OBJECTIVES for mode in MODES_OF.get(name, [""])),
    *(("simcse", {"pooling": mode}) for mode in MODES),
    *(("instance", {"loss": loss}) for loss in LOSSES),
    ("simcse", {"loss": "debiased", "positives": 3}),
    ("consert", {"views": "token_cutoff,dropout", "encoder_dropout": True}),
    ("simcse-supervised", {"pooling": "cls", "negative_weight": 2}),
    ("classify", {"r_drop": 2, "data": ROWS["labelled pair"]}),
    ("sbert-regress", {"absolute_error": True}),
    ("bert", {"head": "relu", "whole_words": True}),
    ("seq2seq", {"data": ROWS["pair"], "family": families.BERT}),
    ("seq2seq", {"r_drop": 2}),
    ("gpt", {"r_drop": 2, "task": "classification", "data": ROWS["labelled text"]}),
    ("xlnet", {"family": families.MPNET}),
    *(("gpt", {"task": task, "data": ROWS[rows]}) for task, rows in gpt_task.LAYOUTS.items()),
    ("gpt", {"concatenate": True, "task": "similarity", "data": ROWS["labelled pair"]}),
    *(("classify", {"long": method, "data": ROWS["document"]}) for method in POOLING + LEARNED),
    ("cogltx", {"data": ROWS["question"]}),
    ("elmo", {"characters": False}),
]
each_case = pytest.mark.parametrize("name, settings", CASES, ids=[f"{n} {str(s)[:50]}" for n, s in CASES])


def prepared(name, data=None, family=None, mode="", **settings):
    family = family or OWN_FAMILY.get(name, families.BERT)
    shape = {
        "width": 8,
        "intermediate_size": 12,
        "head_size": 0,
        "embedding_width": 6 * (family is families.ALBERT),
    }
    data = ROWS["labelled text"] if settings.get("loss") == "supervised" else data
    model = tiny_encoder(family=family, **shape) if families.TRANSFORMER in OBJECTIVES[name].kinds else None
    settings |= (
        {} if model else {"max_length": 8} | ({"subsample": 0} if name in ("skipgram", "cbow") else {})
    )
    with mock.patch.dict(families.SIZES, tiny=(2, 8)):
        objective, examples = set_up(name, data, model, **settings)
    objective.mode, examples = mode, [examples[n] for n in range(4)]
    objective.before_epoch(examples)
    return objective, objective.prepare(examples, fold(0, np.arange(4)))


@each_case
def test_gradient_through_the_whole_model_with_dropout(name, settings):
    objective, batch = prepared(name, **settings)
    if name == "xlnet":  # no gradient goes into the memory, so it must not move with the weights
        memory = objective.remember(batch)
        objective.remember = lambda _: memory
    assert_gradient_through_all(objective, batch)


@each_case
def test_the_cached_gradient_is_the_plain_one_with_dropout(name, settings):
    objective, batch = prepared(
        name, **({} if OBJECTIVES[name].has_custom_update else {"dropout": 0.5}) | settings
    )
    parameters, loss = objective.parameters(), objective.loss(objective.embed(batch), batch)
    loss.backward()
    plain = [p.grad for p in parameters]
    assert sum(np.abs(grad).sum() for grad in plain if grad is not None) > 0.01
    for p in parameters:
        p.grad = None
    split = GradCache(objective, batch, 3, Ranks())
    split.backward(parameters)
    assert split.loss.item() == pytest.approx(loss.item(), rel=1e-10)
    for p, grad in zip(parameters, plain):
        np.testing.assert_allclose(0 if p.grad is None else p.grad, 0 if grad is None else grad, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "views", "candidates"),
    [("simcse", 2, 4), ("instance", 2, 7), ("consert", 2, 7), ("simcse-supervised", 3, 8)],
)
def test_identical_embeddings_give_the_log_of_the_candidates(name, views, candidates):
    objective, batch = prepared(name, [TEXTS[n : n + 3] for n in range(0, 12, 3)] if views == 3 else None)
    assert objective.loss((Tensor(np.ones((4, 3))),) * views, batch).item() == pytest.approx(
        np.log(candidates)
    )


def test_simcse_views_differ_by_dropout_alone_and_the_head_is_for_cls():
    objective, batch = prepared("simcse")
    first, second = objective.embed(batch)
    assert all(a.ids == b.ids for (a, b), _ in batch) and (first.data != second.data).all()
    assert objective.projection is None and prepared("simcse", pooling="cls")[0].projection
    assert len(prepared("simcse-supervised", pooling="cls")[0].encoder.layers) == 1  # this one is kept


def test_pairs_that_share_a_text_are_not_negatives_and_no_row_is_lost():
    a, b, c, d, e, f = TEXTS[:6]
    objective, batch = prepared("instance", [(a, d), (b, d.upper()), (e, f), (c, a)])
    labels = duplicates(batch)
    assert labels[0] == labels[1] == labels[3] != labels[2]
    assert batch[0].views[1].ids == TOKENIZER.encode(d)  # the user's own views are left as they are
    same = Tensor(np.ones((4, 3)))
    assert objective.loss((same, same), batch).item() == pytest.approx((3 * np.log(3) + np.log(7)) / 4)


def test_a_hard_negative_that_is_another_rows_positive_is_left_out_for_that_row_only():
    triplets = [TEXTS[n : n + 3] for n in range(0, 12, 3)]
    triplets[0][2] = triplets[1][1]
    objective, batch = prepared("simcse-supervised", triplets)
    assert objective.loss((Tensor(np.ones((4, 3))),) * 3, batch).item() == pytest.approx(
        np.log([8, 7, 8, 8]).mean()
    )


def test_instance_views_of_a_text_differ():
    assert all(a.ids != b.ids for (a, b), _ in prepared("instance", views=("replace",), rate=1.0)[1])


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_consert_changes_only_what_its_view_names(name):
    objective, batch = prepared("consert", views=f"none,{name}", token_rate=0.3, feature_rate=0.3)
    plain, changed = batch[3].views
    packed, L = objective.augment([batch[3]]), len(plain.ids)
    kept, positions = packed.embedding_mask[L:], packed.positions[L:].tolist()
    assert packed.ids.tolist() == plain.ids * 2 and packed.keys is None and packed.embedding_mask[:L].all()
    assert sorted(positions) == [*range(L)] and (positions != [*range(L)]) == (name == "shuffle")
    assert (~kept).all(axis=1).sum() == int(0.3 * L) * (name == "token_cutoff")
    assert (~kept).all(axis=0).sum() == 2 * (name == "feature_cutoff") and kept.all() == (
        name in ("none", "shuffle")
    )
    assert np.allclose(*(x.data for x in objective.embed(batch))) == (name == "none")


def test_consert_leaves_a_model_that_averages_its_last_two_layers():
    objective, batch = prepared("consert", views="none")
    *_, before, last = objective.encoder.transformer.states(objective.augment(batch[:1]))
    np.testing.assert_allclose(
        objective.encoder.encode(TEXTS[0]), (before + last).data.mean(axis=0) / 2, atol=1e-6
    )
    np.testing.assert_allclose(objective.embed(batch)[0].data[0], last.data.mean(axis=0))


def test_one_cluster_is_nt_xent_and_more_follow_k_means():
    objective, batch = prepared("clustering", clusters=1)
    with no_grad():
        views = objective.embed(batch)
    assert objective.loss(views, batch).item() == pytest.approx(losses.nt_xent(*views).item())
    objective, batch = prepared("clustering", clusters=2)
    x = objective.encoder.encode(TEXTS[:4], normalize_embeddings=True)
    assert objective.assigned.data.tolist() == [*(x @ objective.centres.data.T).argmax(axis=1), *[-1] * 8]


def test_scores_are_rescaled_and_labels_are_not_inverted():
    u, v = Tensor(np.eye(4)), Tensor(np.eye(4)[[0, 2, 2, 0]])  # equal, apart, equal, apart
    for name in "sbert-regress", "similarity":
        objective, batch = prepared(name, [(a, "x", score) for a, score in zip(TEXTS, [5, 1, 5, 1])])
        assert objective.loss((u, v), batch).item() == 0 < objective.loss((u, u), batch).item()


def test_without_dropout_r_drop_is_twice_the_cross_entropy():
    plain, double = (
        o.loss(o.embed(b), b).item() for o, b in (prepared("classify", dropout=0, r_drop=a) for a in (0, 5))
    )
    assert double == pytest.approx(2 * plain)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("simcse", {"loss": "hinge"}, "no loss 'hinge'.*nt_xent"),
        ("simcse", {"margin": 1}, "info_nce has no setting margin"),
        ("simcse-supervised", {"loss": "nt_xent"}, "only the loss info_nce takes hard negatives"),
        ("instance", {"loss": "debiased", "positives": 2, "data": ROWS["pair"]}, "the data has pairs"),
        ("consert", {"views": "blur"}, "views takes one or two"),
        ("clustering", {"clusters": 13}, "from 1 to 12"),
        ("classify", {"data": [("a", 1), ("b", 1)]}, "two classes"),
        ("similarity", {"data": [("a", "b", 1), ("b", "c", 1)]}, "different scores"),
        ("bert", {"data": ["", " "]}, "holds no text"),
        ("bert", {"max_length": 5}, "leaves no room"),
        ("bert", {"mask_rate": 0}, "rate is above 0"),
        ("albert", {"share": "attention"}, "describe a new model"),
        ("xlnet", {"memory": 8, "family": families.BERT}, "needs relative positions"),
    ],
)
def test_a_mistake_is_named(name, settings, cause):
    with pytest.raises(TinyctError, match=cause):
        prepared(name, **settings)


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


@pytest.mark.parametrize(
    "name, settings", [("simcse", {}), ("classify", {"r_drop": 1}), ("gpt", {"r_drop": 1})]
)
def test_a_method_that_needs_dropout_says_when_the_model_has_none(name, settings):
    data = CORPUS if name == "gpt" else data_for(name)
    model = tiny_encoder(family=families.GPT2, dropout=0, attention_dropout=0)
    with pytest.warns(TinyctWarning, match="dropout is 0, so .* are identical"):
        train(name, data, model=model, steps=0, **settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*dropout is 0")
        train(name, data, model=model, steps=0, dropout=0.1, **settings)
