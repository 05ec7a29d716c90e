"""`train few-shot`: its batches, and the classifier that it leaves."""

import json
import tracemalloc

import numpy as np
import pytest

from helpers import ROWS, TEXTS, allowing, backwards, set_up, tiny_encoder
from tinyct import CrossEncoder, Encoder, Index, TinyctError, TinyctWarning, tasks, train
from tinyct.autograd.noise import fold
from tinyct.data.examples import RowDataset

pytestmark = allowing("left out", "is dropped")


LABELLED = ROWS["labelled text"]


def test_no_text_is_paired_with_itself_and_a_class_of_one_is_predicted():
    rows = [(TEXTS[0], 7), (TEXTS[1], 7), (TEXTS[11], 9)]
    objective, examples = set_up("few-shot", rows, tiny_encoder())
    for step in range(10):
        first, second, alone = objective.prepare(examples, fold(step, np.arange(3)))
        assert [view.ids for view in first.views] == [view.ids for view in second.views[::-1]]
        assert first.views[0].ids != first.views[1].ids and len(alone.views) == 1
    assert [found.label for found in tasks.predict(train("few-shot", rows, steps=3).model, TEXTS[11])] == [
        "9"
    ]


def test_a_label_in_words_is_an_example_of_its_class():
    rows = [(TEXTS[0], "card_arrival"), (TEXTS[1], "LostCard"), (TEXTS[2], "3")]
    members = set_up("few-shot", rows, tiny_encoder())[0].members
    assert {label: set(texts) for label, texts in members.items()} == {
        "card_arrival": {"card arrival", TEXTS[0]},
        "LostCard": {"Lost Card", TEXTS[1]},
        "3": {TEXTS[2]},
    }
    assert set_up("few-shot", rows, tiny_encoder(), names=False)[0].members["LostCard"] == [TEXTS[1]]


def test_memory_grows_with_the_rows_and_not_with_their_pairs():
    rows = [(f"the dog {n}", n % 2) for n in range(20_000)]
    tracemalloc.start()
    train("few-shot", rows, model=tiny_encoder(), steps=3, eval=rows[:4])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # one byte for each pair would be 200 MB


def test_it_learns_the_labels_and_not_from_shuffled_ones():
    unseen = [(text.replace(".", " now."), label) for text, label in LABELLED]
    shuffled = [(text, LABELLED[(n + 1) % 12][1]) for n, (text, _) in enumerate(LABELLED)]
    run = {"lr": 3e-3, "average": 0, "names": False}
    true, control = (
        tasks.evaluate_classifier(train("few-shot", rows, model=tiny_encoder(), **run).model, unseen)[
            "accuracy"
        ]
        for rows in (LABELLED, shuffled)
    )
    assert true == 100 and control <= 50


def test_the_saved_classifier_predicts_alike_and_its_vectors_still_serve(tmp_path, recwarn):
    model = train("few-shot", LABELLED, model=tiny_encoder(), out=tmp_path).model
    assert "too few independent rows to hold some out" in str(recwarn.pop(TinyctWarning).message)
    recwarn.clear()
    for loaded in Encoder.load(tmp_path), Encoder.load(tmp_path, truncate_dim=8):
        assert tasks.predict(loaded, TEXTS) == tasks.predict(model, TEXTS)
        index = Index(loaded)
        index.add(TEXTS)
        assert index.search(TEXTS[5], 1)[0].row == 5
    assert not recwarn and sum(tasks.predict(model, "a dog")[0].scores.values()) == pytest.approx(1)
    with pytest.raises(TinyctError, match="takes texts"):
        tasks.predict(model, [("a", "b")])
    with pytest.raises(TinyctError, match="no cross-encoder"):
        CrossEncoder(model)


def test_further_training_replaces_or_drops_the_classifier():
    model = train("few-shot", LABELLED, model=tiny_encoder(), steps=1).model
    train("few-shot", list(zip(TEXTS, "abc" * 4)), model=model, steps=1)
    assert [*tasks.predict(model, "a dog")[0].scores] == ["a", "b", "c"]
    assert not train("simcse", TEXTS, model=model, steps=1).model.heads


@pytest.mark.parametrize("change", [{"labels": "ab"}, {"labels": ["a"]}, {"width": 0}, {"width": 3}])
def test_a_damaged_classifier_is_refused(tmp_path, change):
    train("few-shot", LABELLED, model=tiny_encoder(), steps=0, out=tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["tinyct_heads"]["vector_classifier"] |= change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(TinyctError, match="vector_classifier"):
        Encoder.load(tmp_path)


def test_the_start_is_scored_by_a_regression_on_the_frozen_vectors():
    frozen = train("few-shot", LABELLED, model=tiny_encoder(), steps=0).model
    np.testing.assert_array_equal(frozen.encode(TEXTS), tiny_encoder().encode(TEXTS))
    history = train("few-shot", LABELLED, model=tiny_encoder(), steps=1, eval=backwards(LABELLED))
    assert history[0] == {"step": 0, **tasks.evaluate_classifier(frozen, backwards(LABELLED))}


def test_a_fifth_of_each_class_is_held_out_with_its_copies_if_there_is_plenty():
    def dataset(count):
        rows = [(f"text {n}", n % 3) for n in range(count)] * 2 + [("alone", 3)]
        return RowDataset.read(rows, ("labelled text",))

    assert dataset(240).split() is None
    found, held_out = dataset(300).split()
    held = held_out.rows
    assert sorted(label for _, label in held) == ["0"] * 20 + ["1"] * 20 + ["2"] * 20
    assert len(found.examples) == 2 * 240 + 1 and not {(x,) for x, _ in held} & {x for x, _ in found.examples}


def test_a_large_class_keeps_its_share_though_few_of_its_texts_are_fitted():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(" ".join(TEXTS).split(), 8)) for _ in range(3800)]
    rows = list(zip(texts, ["0"] * 3000 + ["1"] * 300))
    model = train("few-shot", rows, model=tiny_encoder(), steps=0, eval=[("a", "0")]).model
    guesses = tasks.predict(model, texts[3300:])
    assert np.mean([guess.label == "1" for guess in guesses]) < 0.02
    assert np.mean([guess.scores["1"] for guess in guesses]) == pytest.approx(1 / 11, abs=0.02)
