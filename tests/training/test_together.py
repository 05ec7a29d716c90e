"""Two features at once, and what a run may do to the caller's model."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinyct
from helpers import HELD_OUT, ROWS, TEXTS, UNSEEN, assert_same_weights, tiny_encoder
from tinyct import Encoder, TinyctError, tasks, train

PAIRS = list(zip(TEXTS, UNSEEN))
LABELLED = ROWS["labelled text"]


def stop_at(step):
    def callback(record):
        if record["step"] == step:
            raise InterruptedError

    return callback


@pytest.mark.parametrize(
    "objective, data, settings",
    [
        ("retrieval", PAIRS, {"freeze": 1, "matryoshka": (8, 16)}),
        ("retrieval", PAIRS, {"topics": 1.0, "query_prompt": "now ", "chunk_size": 2}),
        ("simcse", TEXTS, {"loss": "triplet", "freeze": 0, "eval": HELD_OUT, "keep": "best"}),
        ("few-shot", LABELLED, {"pooling": "cls", "optimizer": "sgd"}),
        ("classify", LABELLED, {"long": "mean", "max_length": 6, "r_drop": 1.0}),
    ],
)
def test_a_resumed_run_with_several_features_is_the_unbroken_one(objective, data, settings, tmp_path):
    run = {"steps": 4, "batch_size": 4, "lr": 0.01, "save_every": 1} | settings
    unbroken = train(objective, data, model=tiny_encoder(), **run)
    with pytest.warns(tinyct.TinyctWarning, match="stopped at step 2"), pytest.raises(InterruptedError):
        train(objective, data, model=tiny_encoder(), out=tmp_path, callback=stop_at(2), **run)
    resumed = train(objective, data, model=tmp_path, out=tmp_path, resume=True, **run)
    assert resumed == unbroken and resumed.verdict == unbroken.verdict
    np.testing.assert_array_equal(resumed.model.encode(TEXTS), unbroken.model.encode(TEXTS))
    np.testing.assert_array_equal(Encoder.load(tmp_path).encode(TEXTS), unbroken.model.encode(TEXTS))


def test_a_run_that_is_refused_after_its_setup_leaves_the_model_as_it_was():
    model = tiny_encoder()
    before = copy.deepcopy(model)
    with pytest.raises(TinyctError, match="temperature"):
        train("retrieval", PAIRS, model=model, pooling="cls", dropout=0.3, freeze=1, topics=1, temperature=0)
    assert_same_weights(model, before)
    assert len(model.parameters()) == len(before.parameters()) and not model.layers
    assert (model.pooling, model.transformer.config) == (before.pooling, before.transformer.config)


def test_a_callback_can_predict_with_the_model_that_is_being_trained():
    model = tiny_encoder()
    scores = []

    def callback(_):
        scores.append(tasks.predict(model, TEXTS[:1])[0].score)

    train("classify", LABELLED, model=model, steps=3, lr=0.01, callback=callback)
    assert len(set(scores)) == 3 and scores[-1] == tasks.predict(model, TEXTS[:1])[0].score


def test_an_optimizer_from_before_a_frozen_run_still_trains_the_whole_model():
    model = tiny_encoder()
    optimizer = tinyct.optim.SGD(model.parameters(), lr=1.0)
    train("retrieval", PAIRS, model=model, steps=2, freeze=1)
    before = model.transformer.tokens.weight.data.copy()
    (model(TEXTS) ** 2).mean().backward()
    optimizer.step()
    assert (model.transformer.tokens.weight.data != before).any()


def test_a_truncated_index_is_saved_filtered_and_searched_from_threads(tmp_path):
    index = tinyct.Index(tiny_encoder().truncated(16))
    index.add(TEXTS, metadata=[{"odd": n % 2} for n in range(len(TEXTS))])
    index.remove([1])
    index.save(tmp_path)
    loaded = tinyct.Index.load(tmp_path)
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda text: loaded.search(text, 1, where={"odd": 1}), TEXTS[3::2]))
    assert [hits[0].row for hits in found] == [3, 5, 7, 9, 11]


def test_a_log_that_is_no_terminal_gets_no_progress_bar(capsys):
    train("simcse", TEXTS, model=tiny_encoder(), steps=2, progress=True)
    assert capsys.readouterr() == ("", "")
