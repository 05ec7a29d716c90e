"""Objectives whose loss can fall while their own task is not learned. Each gets a task that needs it."""

import numpy as np
import pytest

import tinyct
from helpers import allowing

pytestmark = allowing("left out")
WORDS = np.array([consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiou"])
ORDINALS = "first", "second", "third", "fourth", "fifth", "sixth"


def scores_after(objective, document, steps, **settings):
    rng = np.random.default_rng(0)
    known, unseen = ([document(rng) for _ in range(count)] for count in (1500, 60))
    history = tinyct.train(objective, known, steps=steps, dropout=0, eval=unseen, **settings)
    return history.model, history[-1]


def test_structbert_learns_the_order_of_sentences_beside_that_of_words():
    def document(rng):
        """A sentence is its ordinal, and words whose classes go up by 1 or by 5."""
        classes = (rng.integers(12, size=(6, 1)) + rng.choice([1, 5], (6, 5)).cumsum(axis=1)) % 12
        words = WORDS[:48].reshape(12, 4)[classes, rng.integers(4, size=classes.shape)]
        return [" ".join([ordinal, *own, "."]) for ordinal, own in zip(ORDINALS, words)]

    _, scores = scores_after("structbert", document, 300, max_length=17)
    assert scores["sentence_accuracy"] > 60, scores
    assert scores["word_order_moved_loss"] < scores["word_order_moved_baseline_loss"] - 0.3


@pytest.mark.parametrize("objective, settings, most", [("t5", {"span": 1}, 0.5), ("seq2seq", {}, 0.8)])
def test_a_new_t5_finds_a_hidden_word_from_its_neighbour(objective, settings, most):
    def document(rng):
        return [" ".join(np.repeat(rng.choice(WORDS[:8], 4), 2))]  # each word stands twice

    model, scores = scores_after(objective, document, 200, batch_size=16, **settings)
    assert scores["decoded_loss"] < most
    ahead, back = model.encode([" ".join(WORDS[:8]), " ".join(WORDS[7::-1])], normalize_embeddings=True)
    assert ahead @ back < 0.999


def test_electras_generator_and_discriminator_learn():
    def document(rng):
        return [
            " ".join(rng.choice(WORDS[:48].reshape(12, 4)[rng.integers(12)], 12)) + " ." for _ in range(2)
        ]

    _, scores = scores_after("electra", document, 250, batch_size=16, max_length=32)
    assert scores["mlm_masked_loss"] < scores["mlm_masked_baseline_loss"] - 1.5
    assert scores["replaced_loss"] < 0.9 * scores["replaced_baseline_loss"]


def test_an_entitys_vector_decides_another_tokens_prediction(tmp_path):
    """Only the vector says where a person lives. The people who are asked about are in no training text."""
    rng = np.random.default_rng(0)
    homes = np.arange(240) % 4
    vectors = rng.normal(size=(4, 16))[homes] + rng.normal(0, 0.3, (240, 16))
    table = tmp_path / "people.txt"
    table.write_text("".join(f"Q{n} {' '.join(map(str, vector))}\n" for n, vector in enumerate(vectors)))

    def record(people, places):
        sentences = [f"someone {place} . " for place in places]
        spans = [[n * len(sentences[0]), n * len(sentences[0]) + 7, f"Q{x}"] for n, x in enumerate(people)]
        return {"text": "".join(sentences), "entities": spans}

    records = [record(people, WORDS[homes[people]]) for people in rng.integers(200, size=(1000, 2))]
    settings = {"steps": 300, "lr": 3e-3, "mask_rate": 0.4, "dropout": 0, "vectors": table}
    tinyct.train("ernie-entities", records, **settings).model.save(tmp_path / "model")
    model = tinyct.Encoder.load(tmp_path / "model")
    guesses = [
        tinyct.tasks.fill_mask(model, **record([n], ["[MASK]"])).candidates[0][0][0] for n in range(200, 240)
    ]
    assert np.mean(guesses == WORDS[homes[200:]]) > 0.8
