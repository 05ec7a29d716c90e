"""Tagging, from words and windows to entities and their scores."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import CORPUS, ROWS, TEXTS, allowing, assert_same_weights, set_up, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, Tokenizer, train
from tinyct.cli import main
from tinyct.models.token_classification import windows_of
from tinyct.nn.layers import normal
from tinyct.tasks import evaluate_classifier, evaluate_tags, predict
from tinyct.text.bio import Scheme
from tinyct.training.preview import show

pytestmark = allowing("the tags are numbers", "is dropped")


TAGGED = ROWS["tagged"]
LONG = tuple([item for row in TAGGED for item in row[side]] for side in (0, 1))  # all of them as one text
MIXED = "  Zoe\u0308 İNÖNÜ,\tthe\u200b dog's 北京 (👍🏽) caf\xe9."
TOKENIZERS = {kind: Tokenizer.train([*TEXTS, MIXED] * 2, 300, kind=kind) for kind in ("wordpiece", "bpe")}


@pytest.fixture(scope="module")
def tagger():
    rows = [*TAGGED, LONG]
    return train("tag", rows, model=tiny_encoder(), steps=60, lr=3e-3, dropout=0, max_length=24).model


@pytest.mark.parametrize(
    ("tags", "entities"),
    [
        ("B-A I-A B-A O I-A I-B", "A 0 2, A 2 3, A 4 5, B 5 6"),
        ("B-A E-A I-A S-A S-A B-x-y I-x-y E-x-y", "A 0 2, A 2 3, A 3 4, A 4 5, x-y 5 8"),
        ("U-A B-A L-A o b_A M-A", "A 0 1, A 1 3, A 4 6"),
        ("B I B O", "ENTITY 0 2, ENTITY 2 3"),
        ("PER PER O LOC", "PER 0 2, LOC 3 4"),
        ("NOUN NOUN S -LRB-", "NOUN 0 1, NOUN 1 2, S 2 3, -LRB- 3 4"),
    ],
)
def test_the_entities_of_each_scheme(tags, entities):
    found = Scheme(tags.split()).entities(tags.split())
    assert ", ".join(" ".join(map(str, entity)) for entity in found) == entities


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_words_are_found_in_the_text_as_it_was_given(kind):
    words = TOKENIZERS[kind].words(MIXED)
    found = [MIXED[start:end] for start, end in words.spans]
    expected = ["Zoë", "İNÖNÜ", ",", "the", "dog", "'", "s", "北", "京", "(", "👍🏽", ")", "café", "."]
    assert [word for word in found if word != "\u200b"] == expected  # to BPE, it is a character like any
    assert words.ids == TOKENIZERS[kind].encode_without_special_tokens(MIXED)


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(
    st.lists(
        st.sampled_from(["", "\u200b", "dog", "a b", "北京", "\u0301", "[SEP]", "o.d.d" * 9]), max_size=30
    ),
    st.integers(3, 40),
)
def test_each_given_word_is_judged_once_at_its_first_token(kind, given, max_length):
    tokenizer = TOKENIZERS[kind]
    words = tokenizer.words(given)
    assert [words.text[start:end] for start, end in words.spans] == given
    assert len(set(words.firsts)) == len(given)
    places = words._replace(ids=[-1 - n for n in range(len(words.ids))])  # each token names its own place
    windows = list(windows_of(places, tokenizer, max_length))
    assert [-1 - window.ids[first] for window in windows for first in window.firsts] == words.firsts
    assert all(len(window.ids) == min(len(words.ids) + 2, max_length) for window in windows)
    margin = (max_length - 2) // 8
    for window in windows:
        for first in window.firsts:
            place = -1 - window.ids[first]
            assert first - 1 >= min(margin, place)
            assert len(window.ids) - 2 - first >= min(margin, len(words.ids) - 1 - place)


def test_training_sees_every_tag_of_a_long_text_and_of_words_without_tokens():
    words, tags = [*LONG[0], "\u200b", ""], [*LONG[1], "B-NONE", "I-NONE"]
    objective, examples = set_up("tag", [(words, tags)], tiny_encoder(), max_length=12)
    assert [tag for example in examples for tag in example.tags] == tags
    assert objective.embed(examples)[0].shape == (len(tags), 5)
    assert objective.encoder.max_seq_length == 12


@pytest.mark.filterwarnings("error")
def test_a_trained_tagger_finds_every_entity_however_long_the_text(tagger):
    assert evaluate_tags(tagger, [*TAGGED, LONG]) == {"f1": 100, "precision": 100, "recall": 100}
    text = "  " + " ".join(LONG[0]).upper()
    short, empty, long, listed = predict(tagger, ["The  dog\tsleeps", " ", text, LONG[0]])
    assert [(x.label, x.start, x.end, x.text) for x in short] == [("WHO", 0, 8, "The  dog")] and not empty
    assert len(long) == 12 and all(text[x.start : x.end] == x.text and x.score > 0.5 for x in long)
    assert [(x.start + 2, x.text.upper()) for x in listed] == [(x.start, x.text) for x in long]
    assert predict(tagger, []) == []


def test_only_whole_entities_of_the_right_type_count(tagger):
    rows = [
        ("the dog sleeps", "B-WHO E-WHO S-ACT"),  # one of two is found
        ("a small cat sleeps", "O B-WHO I-WHO O"),  # it starts a word early
        ("my neighbour sleeps", "B-ACT I-ACT O"),
    ]
    with pytest.warns(TinyctWarning, match="count as missed: ACT"):
        scores = evaluate_tags(tagger, rows)
    assert scores == pytest.approx({"f1": 200 / 7, "precision": 100 / 3, "recall": 25})


def test_a_head_is_kept_only_if_it_knows_the_tags():
    model = tiny_encoder()
    head = model.head("tagger", normal(0), labels=["O", "I-WHO", "B-WHO", "B-ACT"])
    assert (
        train("tag", TAGGED, model=model, steps=0).model.heads["tagger"].output.weight is head.output.weight
    )
    assert train("tag", [("a dog", "DET NOUN")], model=model, steps=0).model.heads["tagger"].labels == [
        "DET",
        "NOUN",
    ]
    found = predict(model, ["the small dog."])[0]
    assert [x.text for x in found] == ["the", "small", "dog", "."]


def test_elmo_tags_words_that_it_reads_by_letters(tmp_path):
    elmo = train("elmo", CORPUS, steps=0).model
    rows = [("the Zyx dog Qwv", "O B-NEW O B-NEW"), ("Qwv sleeps", "B-NEW O")]
    train("tag", rows, model=elmo, steps=20, lr=0.01, out=tmp_path)
    assert evaluate_tags(Encoder.load(tmp_path), rows)["f1"] == 100


def test_the_best_model_is_kept_by_f1_across_a_resume(tmp_path):
    def stop(record):
        if record["step"] == 5:
            raise KeyboardInterrupt

    held_out = [([*words[:-1], "then"], tags) for words, tags in TAGGED if len(words) < 8]
    held_out += [([*words[:-1], "now"], tags) for words, tags in held_out]
    run = {"steps": 12, "lr": 3e-3, "eval": held_out, "keep": "best", "save_every": 4, "chunk_size": 5}
    history = train("tag", TAGGED, model=tiny_encoder(), out=tmp_path / "a", **run)
    best = max(record.get("f1", 0) for record in history)
    assert evaluate_tags(Encoder.load(tmp_path / "a"), held_out)["f1"] == best
    assert f"-> {best:.1f} on {len(held_out)} held-out texts: the model got better" in history.verdict
    with pytest.raises(KeyboardInterrupt):
        train("tag", TAGGED, model=tiny_encoder(), out=tmp_path / "b", callback=stop, **run)
    resumed = train("tag", TAGGED, model=tiny_encoder(), out=tmp_path / "b", resume=True, **run)
    assert resumed.verdict == history.verdict
    assert_same_weights(resumed.model, history.model)


def test_the_commands(tagger, tmp_path, monkeypatch, capsys):
    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    tagger.save("start")
    Path("a.conll").write_text("\n".join("".join(map("{} {}\n".format, *row)) for row in TAGGED))
    Path("texts.txt").write_text("the dog sleeps\n  My neighbour runs home\n")
    Path("b.conll").write_text("the B-WHO\ncat I-WHO\nsleeps O\n")
    run("train tag a.conll --model start --steps 1 --eval b.conll --out new")
    assert json.loads(run("eval tags new a.conll --json")) == {"f1": 100, "precision": 100, "recall": 100}
    _, (entity,) = json.loads(run("predict new texts.txt --json"))
    score = entity.pop("score")
    assert entity == {"label": "WHO", "start": 2, "end": 14, "text": "My neighbour"}
    assert run("predict new texts.txt").splitlines()[1] == f"1  2-14  WHO  {score:.4f}  My neighbour"
    assert dict(show("tag", ["it's Anna", "O B-PER"]))["predict"] == "1: O, 4: B-PER"


def test_mistakes_are_named(tagger):
    for call, said in [
        (lambda: train("tag", [("a b", "O O")]), "at least two tags"),
        (lambda: train("tag", TEXTS), "each word needs a tag beside it"),
        (lambda: train("tag", TAGGED, matryoshka="8"), "is on a head"),
        (lambda: evaluate_tags(tiny_encoder(), TAGGED), "no tagger"),
        (lambda: evaluate_tags(tagger, [(["a", "b"], np.arange(2))]), "the tags are numbers"),
        (lambda: evaluate_classifier(tagger, ROWS["labelled text"]), "eval tags"),
        (lambda: predict(tagger, [7]), "a text or a list of its words, not int"),
    ]:
        with pytest.raises(TinyctError, match=said):
            call()
