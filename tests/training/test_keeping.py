"""Which model a run keeps, and the line that says whether training helped."""

import json
import re
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest

import tinyct
from helpers import (
    CORPUS,
    HELD_OUT,
    ROWS,
    TEXTS,
    UNSEEN,
    allowing,
    assert_same_weights,
    backwards,
    data_for,
    tiny_encoder,
)
from tinyct import Encoder, TinyctError, TinyctWarning, tasks, train
from tinyct.cli import main
from tinyct.training import validation
from tinyct.training.bootstrap import verdict
from tinyct.training.validation import Score, Validation

pytestmark = allowing("was planned for", "only ernie2 learns from")


RUN = {"steps": 4, "save_every": 1, "batch_size": 4, "lr": 0.01, "eval": HELD_OUT}
JUDGED = [{"query": q, "doc": d, "label": int(d == UNSEEN[3])} for q in UNSEEN[:2] for d in UNSEEN[3:6]]


def scoring(*values):
    """Each evaluation gives the next of these, for every item."""
    coming = iter(values)

    def score(encoder, progress):
        value = float(next(coming))
        return {"spearman": value}, Score("score", value, np.full(6, value), "pairs")

    return mock.patch.dict(
        validation.EVALUATORS,
        sts=lambda _, dataset, *__: (dataset, Validation(score, "", scores_head=False)),
    )


def vectors_by_step(objective):
    model, seen = tiny_encoder(), [tiny_encoder().encode(TEXTS)]
    train(objective, TEXTS, model=model, callback=lambda _: seen.append(model.encode(TEXTS)), **RUN)
    return seen


@pytest.mark.parametrize("stop", [None, 1, 3])
@pytest.mark.parametrize(
    ("keep", "scores", "kept"),
    [
        ("best", [5, 4, 7, 6, 7], 2),
        ("best", [5, 4, 5, 3, 2], 0),
        ("best", [5, 6, 7, 8, 9], 4),
        (None, [5, 9, 1, 1, 1], 4),
    ],
)
def test_the_kept_model_is_saved_and_handed_back(tmp_path, keep, scores, kept, stop):
    """ConSERT's setup changes the pooling, and the start is the model before that."""

    def callback(record):
        if record["step"] == stop:
            raise InterruptedError

    model, expected = tiny_encoder(), vectors_by_step("consert")[kept]
    with scoring(*scores):
        if stop:
            with pytest.raises(InterruptedError):
                train("consert", TEXTS, model=model, out=tmp_path, keep=keep, callback=callback, **RUN)
        history = train("consert", TEXTS, model=model, out=tmp_path, keep=keep, resume=bool(stop), **RUN)
    assert history.model is model and history.kept_step == kept
    assert history.verdict.startswith("score 5.0 -> ") and history.verdict.endswith("kept") == (kept == 0)
    np.testing.assert_array_equal(model.encode(TEXTS), expected)
    np.testing.assert_array_equal(Encoder.load(tmp_path).encode(TEXTS), expected)


def test_the_start_is_scored_as_it_was_given():
    history = train("consert", TEXTS, model=tiny_encoder(), **RUN)
    assert history[0] == {"step": 0, **tasks.evaluate_sts(tiny_encoder(), HELD_OUT)}


@pytest.mark.parametrize(
    ("keep", "warning"), [("last", "scores worse"), ("best", "starting model, so that was kept")]
)
def test_a_loss_of_quality_is_a_warning(keep, warning):
    with scoring(5, 4, 4, 4, 4), pytest.warns(TinyctWarning, match=warning):
        assert "the model got worse" in train("simcse", TEXTS, model=tiny_encoder(), keep=keep, **RUN).verdict


def test_scores_on_other_data_are_not_compared_after_resuming(tmp_path):
    first = train("simcse", TEXTS, model=tiny_encoder(), out=tmp_path, **RUN | {"steps": 2})
    before = tasks.evaluate_sts(first.model, HELD_OUT[:8])["spearman"]
    resumed = train(
        "simcse", TEXTS, model=tiny_encoder(), out=tmp_path, resume=True, **RUN | {"eval": HELD_OUT[:8]}
    )
    assert re.match(rf"Spearman {before:.1f} -> \S+ on 8 held-out pairs, since .* at step 2", resumed.verdict)


@pytest.mark.parametrize(
    ("name", "shift", "words"),
    [
        ("nDCG@10", 3, "the model got better"),
        ("nDCG@10", -3, "the model got worse"),
        ("nDCG@10", 0.3, "within noise"),
        ("mlm loss", -3, "the model got better"),
    ],
)
def test_the_interval_is_paired(name, shift, words):
    rng = np.random.default_rng(0)
    items, change = rng.normal(50, 40, 400), rng.normal(0, 10, 400)  # unpaired, 3 would be noise too
    unit = "targets" if name.endswith("loss") else "queries"
    before, after = (
        Score(name, x.mean(), x, unit, is_loss=unit == "targets")
        for x in (items, items + change - change.mean() + shift)
    )
    line = verdict(before, after, after, Validation(None, ""))
    assert words in line and f"on 400 held-out {unit}" in line
    low, high = map(float, re.search(r"interval (\S+) to (\S+)\)$", line).groups())
    np.testing.assert_allclose([low, high], shift + np.array([-1.96, 1.96]) * change.std() / 20, atol=0.15)


@pytest.mark.parametrize(
    ("objective", "data", "start"),
    [
        ("simcse", HELD_OUT, r"Spearman .* on 11 held-out pairs"),
        ("simcse", [row[:2] for row in HELD_OUT], r"nDCG@10 .* on 11 held-out queries"),
        ("simcse", JUDGED, "nDCG@10 .* on 2 "),
        ("simcse", [tuple(row.values()) for row in JUDGED], "Spearman .* on 6 "),  # no name says relevance
        ("bert", backwards(CORPUS), r"mlm masked loss .* held-out targets"),
        ("classify", backwards(ROWS["labelled text"]), r"accuracy .* on 12 held-out rows"),
        ("cogltx", backwards(ROWS["document"]), r"accuracy .* on 12 held-out documents"),
        ("simclr", backwards(ROWS["labelled image"]), r"linear probe .* on 6 held-out images"),
    ],
)
def test_every_kind_of_evaluation_ends_in_a_verdict(objective, data, start):
    history = train(objective, data_for(objective), steps=1, eval=data)
    assert re.match(start, history.verdict)
    assert ("spearman" in history[0]) == start.startswith("Spearman")


def test_a_score_under_an_unknown_name_is_still_a_score(tmp_path):
    rows = [("sentence1", "sentence2", "people"), *HELD_OUT]
    (tmp_path / "dev.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    assert train("simcse", TEXTS, steps=1, eval=tmp_path / "dev.tsv").verdict.startswith("Spearman")


def test_the_command_ends_with_the_size_and_the_verdict(tmp_path, capsys):
    (tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in ROWS["pair"]))
    (tmp_path / "dev.tsv").write_text("".join(f"{a}\t{b}\n" for a, b, _ in HELD_OUT))
    pairs, dev, out = str(tmp_path / "pairs.tsv"), str(tmp_path / "dev.tsv"), tmp_path / "out"
    command = [
        "train",
        "retrieval",
        pairs,
        "--eval",
        dev,
        "--out",
        str(out),
        "--steps",
        "2",
        "--keep",
        "last",
    ]
    assert main(command) == 0
    *_, size, last = capsys.readouterr().out.splitlines()
    assert last.startswith("nDCG@10 ") and size.endswith(f"delete {out / 'training_state.safetensors'}")
    assert main([*command, "--overwrite", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["verdict"] == last and report["kept_step"] == 2
    assert report["bytes"] > report["state_bytes"] == (out / "training_state.safetensors").stat().st_size
    (out / "training_state.safetensors").unlink()
    assert tasks.evaluate_retrieval(Encoder.load(out), dev, corpus=TEXTS[1:])["ndcg@10"] == report["ndcg@10"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"keep": "best"}, "needs --eval"),
        ({"keep": "first"}, "best, last"),
        ({"corpus": TEXTS}, "for .* retrieval"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(flags, cause):
    model = tiny_encoder()
    with pytest.raises(TinyctError, match=cause):
        train("simcse", TEXTS, model=model, **flags)
    assert_same_weights(model, tiny_encoder())


def test_an_objectives_own_settings_may_have_the_names_of_flags():
    @dataclass(eq=False)
    class Own(tinyct.objectives.SimCSE):
        keep: float = 0.0
        corpus: str = ""
        freeze: bool = False

    objective = Own()
    train(objective, TEXTS, model=tiny_encoder(), steps=1, set={"keep": 0.5, "corpus": "mine"}, freeze=True)
    assert (objective.keep, objective.corpus, objective.freeze) == (0.5, "mine", True)
