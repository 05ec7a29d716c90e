"""Each claim's script runs in its quick mode, and a verdict follows from the figures."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tinyct
from helpers import TEXTS, UNSEEN

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "examples" / "claims"
SCRIPTS = sorted(path for path in FOLDER.glob("*.py") if "claim.compare(" in path.read_text(encoding="utf-8"))
PAGE = (ROOT / "docs" / "claims.md").read_text(encoding="utf-8")
ON_SENTENCES = ["texts.txt", "scored.tsv", "--model", "model"]
ARGUMENTS = {
    "bert_context": ["texts.txt", "unseen.txt"],
    "simcse_dropout": ON_SENTENCES,
    "consert_views": ON_SENTENCES,
    "sbert_cost": ["scored.tsv", "scored.tsv", "--model", "model"],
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


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_it_runs(script, claim, monkeypatch, capsys):
    if script.stem in ARGUMENTS:
        write_inputs()
    monkeypatch.setattr(sys, "argv", [str(script), "--quick", *ARGUMENTS.get(script.stem, ())])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Positive control" in printed and "nan" not in printed.split()
    assert Path("example-output", f"{script.stem}.png").stat().st_size > 1000


@pytest.mark.parametrize("name", ["infonce_bound", "temperature"])
def test_a_cheap_claim_in_full_has_the_verdicts_of_the_page(name, tmp_path):
    done = subprocess.run(
        [sys.executable, FOLDER / f"{name}.py"], cwd=tmp_path, capture_output=True, text=True
    )
    on_page = re.findall(rf"claims/{name}\.py\) \| ([^|]+) \|", PAGE)
    assert re.findall(r"Verdict: (.*)", done.stdout) == on_page != [], done.stdout + done.stderr


def test_the_page_has_each_scripts_figures_and_its_own_verdicts(claim):
    import page

    assert all(f"claims/{script.name}" in PAGE for script in SCRIPTS)
    assert page.rewritten(PAGE) == PAGE


@pytest.mark.parametrize(
    ("method", "gap", "expected"),
    [
        ([18, 29, 40], {"threshold": 5}, "Holds"),
        ([15, 26, 45], {"threshold": 5}, "Too noisy to decide"),  # though every seed reaches it
        ([11, 22, 31], {"threshold": 5}, "Does not hold"),
        ([9, 19, 29], {"threshold": -2}, "Holds"),
        ([15, 30, 46], {"threshold": 2, "is_ratio": True}, "Does not hold"),
        ([30, 61, 90], {"threshold": 2, "is_ratio": True}, "Holds"),
    ],
)
def test_a_verdict_needs_its_positive_control(claim, method, gap, expected):
    from verdict import CHANCE, Claim, Gap, judge, undecided_arms

    table = {"method": {"score": method}, "control": {"score": [10, 20, 30]}, CHANCE: {"score": [-50]}}
    tested = Claim("", [Gap("score", "method", "control", **gap)], Gap("score", "control", CHANCE, 10))
    assert judge(tested, table) == expected
    assert undecided_arms([tested], table) == ({"method", "control"} if "noisy" in expected else set())
    table[CHANCE]["score"] = [50]
    assert judge(tested, table) == "No test"
