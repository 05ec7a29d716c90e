"""ERNIE's entities and task vectors are saved with the model, and can be used from there."""

import numpy as np
import pytest

from helpers import CORPUS, RECORDS, TEXTS, allowing, set_up, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, no_grad, tasks, train
from tinyct.objectives.pretraining.base import Sample
from tinyct.objectives.pretraining.ernie import states_with
from tinyct.objectives.pretraining.ernie2 import TASKS
from tinyct.text.pretraining.annotations import name_hash

pytestmark = allowing("task is left out", "spans were given", "entity vectors were given")


TEXT = "then the horse eats an apple"


def record(name):
    return {"text": TEXT, "entities": [[5, 14, name]]}


@pytest.fixture
def trained(tmp_path):
    (tmp_path / "kg.txt").write_text("Q1 1 2 3\nQ2 0 -1 0\nOld_Horse 2 0 0\n")
    model = tiny_encoder(layers=4)
    return train(
        "ernie-entities", [record("Q1")] * 4, model=model, steps=2, vectors=tmp_path / "kg.txt"
    ).model


def test_a_loaded_model_fuses_entities_as_the_trained_one_did(trained, tmp_path):
    trained.save(tmp_path / "model")
    loaded = Encoder.load(tmp_path / "model")
    records = [record("Q1"), record("Q2"), {"text": TEXT}]
    first, second, plain = vectors = tasks.encode_with_entities(loaded, records)
    np.testing.assert_array_equal(vectors, tasks.encode_with_entities(trained, records))
    np.testing.assert_allclose(plain, loaded.encode(TEXT), atol=1e-5)
    assert min(abs(first - second).max(), abs(first - plain).max()) > 1e-3

    blank = TEXT.replace("apple", "[MASK]")
    guesses = [
        tasks.fill_mask(loaded, blank, entities=each.get("entities", ())).candidates for each in records
    ]
    assert guesses[0] != guesses[1] != guesses[2] == tasks.fill_mask(loaded, blank).candidates


def test_in_a_plain_text_capitalised_words_are_names(trained):
    text = "then Old Horse eats"
    found, given = tasks.encode_with_entities(trained, [text, {"text": text, "entities": [[5, 14]]}])
    np.testing.assert_allclose(found, given, atol=1e-5)
    assert abs(found - trained.encode(text)).max() > 1e-3


def test_training_goes_on_with_the_models_own_layers_and_vectors(trained):
    before = tasks.encode_with_entities(trained, [record("Q2")])
    train("ernie-entities", [record("Q2")] * 4, model=trained, steps=0)
    np.testing.assert_array_equal(before, tasks.encode_with_entities(trained, [record("Q2")]))


def test_what_cannot_be_used_is_named(trained, tmp_path):
    with pytest.warns(TinyctWarning, match="1 of 2 entities have no vector"):
        tasks.encode_with_entities(trained, [record("Q1"), record("Q9")])
    with pytest.raises(TinyctError, match="record 0: entities: a span is"):
        tasks.encode_with_entities(trained, [{"text": "a", "entities": [[0, 9]]}])
    with pytest.raises(TinyctError, match="record 0 should be a text, or a record"):
        tasks.encode_with_entities(trained, [3])
    with pytest.raises(TinyctError, match="knows no entities"):
        tasks.encode_with_entities(tiny_encoder(), TEXTS)
    assert tasks.encode_with_entities(trained, []).shape == (0, 64)
    trained.save(tmp_path / "model")
    (tmp_path / "model" / "entities.safetensors").unlink()
    with pytest.raises(TinyctError, match="has no entities.safetensors"):
        Encoder.load(tmp_path / "model")


def test_without_given_vectors_names_in_the_same_company_get_similar_ones():
    company = {"Ann": "sings old songs", "Bo": "sings old songs", "Cy": "mends red boats"}
    documents = [[f"now {name} {does} all day."] * 6 for name, does in company.items()]
    entities = train("ernie-entities", documents, steps=0).model.heads["entities"]
    rows = entities.names.searchsorted(np.array([*map(name_hash, company)], np.uint64))
    similarities = np.corrcoef(entities.vectors[rows])
    assert similarities[0, 1] > similarities[0, 2] + 0.2


@pytest.mark.parametrize(
    "name, task, row", [("ernie2", "capital", TASKS.index("capital")), ("ernie", "response", 2)]
)
def test_with_a_task_a_loaded_model_reads_as_it_did_in_training(name, task, row, tmp_path):
    objective, _ = set_up(name, CORPUS + RECORDS, tiny_encoder())
    ids = np.array(objective.encoder.tokenizer.encode(TEXT))
    with no_grad():
        expected = states_with(objective, objective.added, [Sample(ids, ids * 0, {}, extra=row)]).data
    objective.encoder.save(tmp_path)
    loaded = Encoder.load(tmp_path)
    plain = loaded.encode(TEXT, output_value="token_embeddings")
    found = loaded.with_task(task).encode(TEXT, output_value="token_embeddings")
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert abs(plain - expected).max() > 0.1
    np.testing.assert_array_equal(plain, loaded.encode(TEXT, output_value="token_embeddings"))


def test_a_task_that_was_not_trained_is_refused():
    with pytest.raises(TinyctError, match="one of mlm, capital, .* not 'relevance'"):
        train("ernie2", CORPUS, steps=0).model.with_task("relevance")
    with pytest.raises(TinyctError, match="no task vectors"):
        train("ernie", CORPUS, steps=0).model.with_task("query")
