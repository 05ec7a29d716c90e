"""ELMo: neither direction sees its target, words are read by their letters, and a task learns the mix."""

import numpy as np
import pytest

from helpers import CORPUS, ROWS, TEXTS, scores_on
from tinyct import train
from tinyct.nn.batch import Batch
from tinyct.tasks import evaluate_classifier


@pytest.fixture
def model():
    return train("elmo", CORPUS, steps=0).model


def states(model, *texts):
    batch = Batch.pack([model.tokenizer.encode(text) for text in texts])
    return [np.stack([x.data for x in layers]) for layers in model.transformer.directions(batch)]


@pytest.mark.parametrize("characters", [True, False])
def test_forward_states_ignore_later_words_and_backward_states_earlier_ones(characters):
    model = train("elmo", CORPUS, steps=0, characters=characters).model
    one, other = (states(model, f"the old {word} runs home") for word in ("dog", "cat"))
    forward, backward = ((np.abs(a - b).max(axis=2) > 1e-5).tolist() for a, b in zip(one, other))
    assert forward[0] == backward[0] == [n == 3 for n in range(7)]
    assert forward[1] == forward[2] == [n >= 3 for n in range(7)]
    assert backward[1] == backward[2] == [n <= 3 for n in range(7)]


def test_a_text_does_not_depend_on_its_batch_and_an_unseen_word_is_one_state_of_its_own(model):
    for alone, among in zip(states(model, "the dog"), states(model, TEXTS[2], "the dog")):
        np.testing.assert_allclose(alone, among[:, -4:], atol=1e-5)
    unseen = [states(model, f"the {word}")[0] for word in ("shore", "horses")]
    assert len(model.tokenizer.encode("shore")) > 3 and unseen[0].shape == (3, 4, 64)
    assert not np.allclose(*unseen, atol=1e-3) and np.isfinite(model.encode(["", "狗", "a" * 99])).all()


def test_the_mix_starts_as_the_mean_and_a_classifier_learns_it_and_leaves_the_rest(model):
    *layers, mixed = (
        x.data for x in model.transformer.states(Batch.pack([model.tokenizer.encode(TEXTS[0])]))
    )
    np.testing.assert_allclose(mixed, np.mean(layers, axis=0), atol=1e-6)
    assert np.array_equal(*np.split(layers[0], 2, axis=1))
    before = {name: x.copy() for name, x in model.transformer.state_dict().items()}
    rows = ROWS["labelled text"]
    train("classify", rows, model=model, steps=40, lr=3e-3, dropout=0)
    assert evaluate_classifier(model, rows)["accuracy"] == 100
    changed = {name for name, x in model.transformer.state_dict().items() if (x != before[name]).any()}
    assert changed == {"mix.weights", "mix.scale", "task.weight", "task.bias"}


def test_both_directions_beat_the_unigram_baseline():
    last = scores_on(train("elmo", CORPUS, steps=15, max_length=24).model, "elmo", CORPUS, max_length=24)
    assert all(last[f"{way}_loss"] < last[f"{way}_baseline_loss"] - 0.5 for way in ("forward", "backward"))


def test_an_untrained_model_is_the_unigram_baseline_even_if_most_words_are_unknown():
    lines = [f"the dog saw the rare{n} word{n} thing{n}" for n in range(100)]
    (scores,) = train("elmo", lines, steps=0, eval=lines, characters=False, max_length=24)
    assert scores["forward_accuracy"] == scores["forward_baseline_accuracy"] > 0
