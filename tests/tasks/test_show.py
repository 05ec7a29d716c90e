"""`tinyct show` puts in words what an objective really prepares."""

import json

import numpy as np
import pytest

from helpers import PIXELS, tiny_encoder
from tinyct.cli import main
from tinyct.objectives import OBJECTIVES

TEXT = "the quick brown fox met anna in town . but the lazy dog slept by the river ."
WORDS = ["[CLS]", *TEXT.split(), "[SEP]"]


@pytest.fixture
def show(capsys):
    def run(*arguments):
        assert main(["show", *map(str, arguments), "--json"]) == 0
        return {line["name"]: line["text"] for line in json.loads(capsys.readouterr().out)}

    return run


def answers(line):
    return {int(place): word for place, word in (each.split(": ") for each in line.split(", "))}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_shows_long_short_and_chinese_text(name, show):
    for text in TEXT, "Hi there", "今天天气很好。但是我们不去公园。":
        lines = show(name, text)
        assert len(lines) > 1 and all(lines.values())


@pytest.mark.parametrize(
    ("name", "task"), [("spanbert", "mlm"), ("electra", "mlm"), ("xlnet", "in this order")]
)
def test_the_answers_restore_the_text(name, task, show):
    lines = show(name, TEXT)
    wanted = answers(lines[f"predict {task}"])
    assert [wanted.get(n, word) for n, word in enumerate(lines["input"].split())] == WORDS
    assert ("[MASK]" in lines["input"]) == (name != "xlnet")


def test_electra_marks_what_its_generator_changed(show):
    lines = show("electra", TEXT, "--set", "mask_rate=0.5")
    changed = [str(int(a != b)) for a, b in zip(WORDS, lines["after the generator"].split(), strict=True)]
    assert lines["predict replaced"].split() == changed and "1" in changed


def test_a_seed_a_setting_a_model_a_pair_and_a_picture_are_taken(show, tmp_path):
    assert show("bert", TEXT) == show("bert", TEXT, "--seed", 0) != show("bert", TEXT, "--seed", 1)
    assert "<$>" in show("gpt", TEXT, "so it did", "--set", "task=entailment")["input 1"]
    assert show("seq2seq", "good day", "guten tag")["predict"] == "guten tag [SEP]"
    assert show("simcse-supervised", "a", "b", "c")["input 3"] == "[CLS] c [SEP]"
    tiny_encoder().save(tmp_path / "model")
    assert "[UNK]" in show("simcse", "the 狗", "--model", tmp_path / "model")["input 1"]
    np.savez(tmp_path / "images.npz", images=PIXELS)
    assert "16 x 16, by flip" in show("simclr", tmp_path / "images.npz", "--set", "augment=flip")["input"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bret", "a"], "no objective"),
        (["bert", " "], "empty"),
        (["simcse", "a", "b"], "at most 1"),
        (["skipgram", "?"], "word"),
        (["bert", "a", "--set", "speed=1"], "no setting"),
    ],
)
def test_a_mistake_is_named(arguments, cause, capsys):
    assert main(["show", *arguments]) == 2 and cause in capsys.readouterr().err
