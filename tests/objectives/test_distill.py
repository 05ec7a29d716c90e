"""A student learns its teacher's space, and the teacher stays as it was."""

import json
import re

import numpy as np
import pytest

import tinyct
from helpers import TEXTS, assert_same_weights, tiny_encoder
from tinyct import Encoder, Index, TinyctError, train
from tinyct.models.checkpoints.families import ALBERT, BERT, MODERNBERT, MPNET, QWEN3, T5
from tinyct.objectives.sentence.distill import passages_of

WORDS = sorted({word for text in TEXTS for word in text.rstrip(".").split()})


def documents(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(rng.choice(WORDS, 5), 9)) + "." for _ in range(count)]


def teacher():
    model = tiny_encoder(layers=3)
    model.prompts = {"query": "now ", "document": "then "}
    return model


def agreement(student, model, texts):
    a, b = (each.encode_document(texts, normalize_embeddings=True) for each in (student, model))
    a, b = a - a.mean(0), b - b.mean(0)
    return np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


@pytest.mark.parametrize("settings", [{"lr": 0.03}, {"layers": 1, "lr": 3e-3}])
def test_it_comes_nearer_to_its_teacher_on_text_that_it_has_not_seen(settings):
    model, data, unseen = teacher(), documents(150), documents(50, seed=1)
    start = train("distill", data, model=model, steps=0, **settings).model
    student = train("distill", data, model=model, steps=100, batch_size=32, **settings).model
    assert 1 - agreement(student, model, unseen) < 0.7 * (1 - agreement(start, model, unseen))
    assert student is not model and student.transformer.config.layers == settings.get("layers", 0)
    assert_same_weights(model, teacher())
    assert model.distilled_from is None and model.transformer.config.layers == 3


def test_the_verdict_gives_the_ranking_on_held_out_documents_the_speed_and_the_size(cli, tmp_path):
    (tmp_path / "documents.txt").write_text("\n".join(documents(400)))
    status, out, _ = cli("train distill documents.txt --model model --out student --steps 60 --json")
    verdict = json.loads(out)["verdict"]
    before, after = map(
        float, re.match(r"percent of the teacher's top ten (\S+) -> (\S+) on", verdict).groups()
    )
    assert status == 0 and after > before and "searching 50 documents" in verdict
    assert re.search(r"it is \S+ times as fast as its teacher, and 0.0 MB against 0.\d MB$", verdict)


@pytest.mark.parametrize("layers", [0, 2])
def test_a_saved_student_searches_its_teachers_index_and_no_other_model_does(layers, tmp_path):
    model = teacher()
    index = Index(model)
    index.add(TEXTS)
    index.save(tmp_path / "index")
    train("distill", documents(20), model=model, steps=2, layers=layers, out=tmp_path / "student")
    student = Encoder.load(tmp_path / "student")
    opened = Index.load(tmp_path / "index", encoder=student)
    scores = student.similarity(student.encode_query("a cat"), model.encode_document(TEXTS))[0]
    assert [hit.row for hit in opened.search("a cat", 3)] == np.argsort(-scores)[:3].tolist()
    for change in lambda: opened.add("new"), lambda: opened.save(tmp_path / "index"):
        with pytest.raises(TinyctError, match="open it with the teacher"):
            change()

    another = train("distill", documents(20), model=tiny_encoder(seed=1), steps=0).model
    train("retrieval", list(zip(TEXTS, TEXTS[1:])), model=student, steps=1)
    for stranger in another, student:
        with pytest.raises(TinyctError, match="made with another model"):
            Index.load(tmp_path / "index", encoder=stranger)


@pytest.mark.parametrize("layers", [0, 1])
def test_a_resumed_run_is_the_unbroken_one(layers, tmp_path):
    def stop(record):
        if record["step"] == 2:
            raise InterruptedError

    teacher().save(tmp_path / "teacher")
    run = {"model": tmp_path / "teacher", "steps": 4, "batch_size": 8, "layers": layers}
    with pytest.raises(InterruptedError):
        train("distill", documents(20), out=tmp_path / "out", callback=stop, **run)
    resumed = train("distill", documents(20), out=tmp_path / "out", resume=True, **run)
    unbroken = train("distill", documents(20), **run)
    assert resumed == unbroken
    assert_same_weights(Encoder.load(tmp_path / "out"), unbroken.model)


def test_all_of_a_long_text_is_used():
    tokenizer = tiny_encoder().tokenizer
    text = " ".join(TEXTS)
    passages = list(passages_of(text, tokenizer, 20))
    assert "".join(passages) == text and max(len(tokenizer.encode(x)) for x in passages) <= 24


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"model": None}, "needs a teacher"),
        ({"layers": 3}, "fewer than the teacher's 3"),
        ({"layers": -1}, "at least 0"),
        ({"token_dropout": 1}, "below 1"),
        ({"data": ["same", "same"]}, "at least two"),
    ],
)
def test_a_mistake_is_named(settings, words):
    with pytest.raises(TinyctError, match=words):
        tinyct.train("distill", **{"data": TEXTS, "model": teacher(), "steps": 1} | settings)


@pytest.mark.parametrize("family", [BERT, ALBERT, MPNET, MODERNBERT, QWEN3, T5], ids=lambda f: f.name)
def test_a_student_has_the_first_block_and_the_last_and_opens_again(family, tmp_path):
    windows = (
        {"local_layers": (1, 2, 4, 5), "window": 64, "local_rope_base": 1e4} if family is MODERNBERT else {}
    )
    tiny_encoder(family=family, layers=7, **windows).save(tmp_path / "teacher")
    model = Encoder.load(tmp_path / "teacher")
    student = train("distill", TEXTS, model=model, layers=2, steps=0, out=tmp_path / "out").model
    for n in 0, -1:
        assert_same_weights(student.transformer.blocks[n], model.transformer.blocks[n])
    opened = Encoder.load(tmp_path / "out")
    assert opened.transformer.config.local_layers == student.transformer.config.local_layers
    np.testing.assert_array_equal(opened.encode(TEXTS), student.encode(TEXTS))
