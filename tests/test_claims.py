"""Each claim's script runs in its quick mode, and a verdict follows from the figures."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinyct
from helpers import TEXTS, UNSEEN

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "examples" / "claims"
SCRIPTS = sorted(path for path in FOLDER.glob("*.py") if "__main__" in path.read_text(encoding="utf-8"))
ON_SENTENCES = ["texts.txt", "scored.tsv", "--model", "model"]
ARGUMENTS = {
    "bert_context": ["texts.txt", "unseen.txt"],
    "simcse_dropout": ON_SENTENCES,
    "consert_views": ON_SENTENCES,
    "sbert_cost": ["scored.tsv", "--model", "model", "--ranker", "ranker"],
}


@pytest.fixture
def claim(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    import claim

    return claim


def write_inputs():
    pairs = [(a, b, int(m == n)) for m, a in enumerate(TEXTS[:6]) for n, b in enumerate(TEXTS[6:12])]
    Path("texts.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    Path("unseen.txt").write_text("\n".join(UNSEEN), encoding="utf-8")
    rows = [("sentence1", "sentence2", "score"), *pairs]
    Path("scored.tsv").write_text("".join(f"{a}\t{b}\t{score}\n" for a, b, score in rows), encoding="utf-8")
    tinyct.train("simcse", TEXTS, steps=0).model.save("model")
    tinyct.train("classify", pairs, steps=0).model.save("ranker")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_it_runs(script, claim, monkeypatch, capsys):
    if script.stem in ARGUMENTS:
        write_inputs()
    monkeypatch.setattr(sys, "argv", [str(script), "--quick", *ARGUMENTS.get(script.stem, ())])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert "should reach" in printed and "nan" not in printed.split()
    assert Path("example-output", f"{script.stem}.png").stat().st_size > 1000


@pytest.mark.parametrize("name", ["infonce_bound", "temperature"])
def test_a_cheap_claim_holds_when_it_is_run_in_full(name, tmp_path):
    done = subprocess.run(
        [sys.executable, FOLDER / f"{name}.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Verdict: holds" in done.stdout, done.stdout + done.stderr


def test_each_is_in_the_manual():
    page = (ROOT / "docs" / "claims.md").read_text(encoding="utf-8")
    for script in SCRIPTS:
        assert f"claims/{script.name}" in page, script


@pytest.mark.parametrize(
    ("method", "gap", "verdict"),
    [
        ([15, 26, 37], {"least": 5}, "holds"),
        ([15, 24, 37], {"least": 5}, "too noisy to tell"),
        ([14, 24, 20], {"least": 5}, "does not hold at this scale"),
        ([9, 19, 29], {"least": -2}, "holds"),
        ([19, 39, 59], {"least": 2, "times": True}, "does not hold at this scale"),
    ],
)
def test_a_gap_holds_only_if_every_seed_shows_it(claim, method, gap, verdict):
    table = {"method": {"score": np.array(method)}, "control": {"score": np.array([10, 20, 30])}}
    assert claim.judge(claim.Gap("score", "method", "control", **gap), table) == verdict
