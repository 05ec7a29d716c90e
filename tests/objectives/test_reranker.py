"""`train classify` on pairs with grades: a reranker stays one."""

import numpy as np
import pytest

from helpers import ROWS, TEXTS, UNSEEN, assert_gradient_through_all, set_up, tiny_cross_encoder, tiny_encoder
from tinyct import CrossEncoder, TinyctError, TinyctWarning, tasks, train
from tinyct.autograd.noise import fold

PAIRS = [(query, text) for query in ("but who", "now what") for text in TEXTS]


def graded(good, bad, pairs=PAIRS):
    return [(query, text, good if "sleeps" in text else bad) for query, text in pairs]


@pytest.mark.parametrize("grades", [(1, 0), (True, False), (0.93, 0.12), (5, 1), (7.5, -9.0)])
def test_a_reranker_keeps_its_head_and_learns_the_order_of_the_grades(tmp_path, grades):
    start = tiny_cross_encoder()
    unchanged = train("classify", graded(*grades), model=tiny_cross_encoder().encoder, steps=1, lr=0).model
    np.testing.assert_array_equal(CrossEncoder(unchanged).predict(PAIRS), start.predict(PAIRS))
    train(
        "classify",
        graded(*grades),
        model=start.encoder,
        steps=40,
        lr=3e-3,
        dropout=0,
        average=0,
        out=tmp_path,
    )
    best = CrossEncoder.load(tmp_path).rank("but who", TEXTS, top_k=4, return_documents=True)
    assert all("sleeps" in hit["text"] for hit in best)
    assert tasks.evaluate_classifier(start.encoder, graded(1, 0))["ndcg@10"] == 100
    assert tasks.evaluate_classifier(start.encoder, graded(0, 1))["accuracy"] == 0


def test_the_gradient_is_right():
    objective, examples = set_up("classify", graded(0.9, 0.2), tiny_cross_encoder().encoder)
    assert_gradient_through_all(objective, objective.prepare(examples[:4], fold(0, np.arange(4))))


def test_scores_give_any_model_one_output_and_labels_give_it_classes():
    scored, labelled = (
        train("classify", graded(x, 0), model=tiny_encoder(), steps=1).model for x in (0.7, 1)
    )
    assert (CrossEncoder(scored).num_labels, CrossEncoder(labelled).num_labels) == (1, 2)
    with pytest.raises(TinyctError, match="r_drop needs classes"):
        train("classify", graded(0.7, 0), model=tiny_encoder(), r_drop=1)


def test_the_classes_of_nli_give_a_reranker_a_new_head():
    rows = [dict(zip(("premise", "hypothesis", "label"), row)) for row in ROWS["labelled pair"]]
    with pytest.warns(TinyctWarning, match="head 'classifier' is dropped"):
        model = train("classify", rows, model=tiny_cross_encoder().encoder, steps=1).model
    assert CrossEncoder(model).num_labels == 3


def test_the_verdict_is_of_the_ranking_and_starts_from_the_given_model():
    held_out = graded(1, 0, [(f"then {n}", text) for n in range(6) for text in UNSEEN])
    before = tasks.evaluate_classifier(tiny_cross_encoder().encoder, held_out)["ndcg@10"]
    run = train("classify", graded(1, 0), model=tiny_cross_encoder().encoder, steps=1, eval=held_out)
    assert run.verdict.startswith(f"nDCG@10 {before:.1f} -> ") and "on 6 held-out queries" in run.verdict


def test_a_reranker_is_averaged_with_its_start_and_a_new_head_is_not(tmp_path):
    def body(model, **settings):
        return train(
            "classify", graded(0.9, 0), model=model, steps=2, **settings
        ).model.transformer.norm.bias.data

    start = tiny_cross_encoder().encoder.transformer.norm.bias.data
    trained = body(tiny_cross_encoder().encoder, average=0)
    np.testing.assert_allclose(body(tiny_cross_encoder().encoder), (start + trained) / 2, atol=1e-7)
    tiny_encoder().save(tmp_path / "plain")
    unbroken = body(tmp_path / "plain", out=tmp_path / "run")
    np.testing.assert_array_equal(unbroken, body(tiny_encoder(), average=0))
    np.testing.assert_array_equal(unbroken, body(tmp_path / "plain", out=tmp_path / "run", resume=True))
