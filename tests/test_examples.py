"""Each example runs in its quick mode, on its own data and on the user's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import PIXELS, TEXTS, allowing, assert_same_weights, tiny_encoder
from tinyct import Encoder, TinyctWarning

pytestmark = allowing("left out")


FOLDER = Path(__file__).parents[1] / "examples"
EXAMPLES = sorted(path for path in FOLDER.glob("*.py") if path.stem not in ("common", "from_scratch"))
CASES = [(script, False) for script in EXAMPLES]
CASES += [(script, True) for script in EXAMPLES if "data=None" not in script.read_text(encoding="utf-8")]
OF_IMAGES = "simclr", "augmentations"


def run(script, folder, *flags, **environment):
    command = [sys.executable, script, "--quick", *flags]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "own"), CASES, ids=[f"{script.stem}-{'own' if own else 'built in'}" for script, own in CASES]
)
def test_it_runs(script, own, tmp_path):
    np.savez(tmp_path / "own.npz", images=np.tile(PIXELS, (4, 1, 1, 1)), labels=np.arange(48) % 2)
    (tmp_path / "own.txt").write_text("".join(f"{a} {b}\n" for a in TEXTS for b in TEXTS[:5]))
    data = "own.npz" if script.stem in OF_IMAGES else "own.txt"
    done = run(script, tmp_path, data) if own else run(script, tmp_path)
    assert done.returncode == 0, done.stderr
    quotes_python = script.stem == "word_vectors" and not own  # some versions' docstrings have the word
    assert done.stdout and ("nan" not in done.stdout.split() or quotes_python)
    for line in done.stdout.splitlines():
        assert not line.startswith("Drew ") or (tmp_path / line[5:]).stat().st_size > 1000


def test_without_matplotlib_only_the_picture_is_left_out(tmp_path):
    (tmp_path / "matplotlib.py").write_text("raise ImportError")
    done = run(FOLDER / "temperature.py", tmp_path, PYTHONPATH=str(tmp_path))
    assert done.returncode == 0 and "temperature.png is left out" in done.stderr and "gap" in done.stdout


def test_a_mistake_is_one_line(tmp_path):
    done = run(FOLDER / "bert.py", tmp_path, "missing.txt")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "missing.txt" in done.stderr


def test_the_notebook_goes_from_its_settings_to_a_saved_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny_encoder(positions=64).save("model")
    notebook = json.loads((FOLDER / "fine_tune.ipynb").read_text(encoding="utf-8"))
    settings, *cells = ("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    names = {}
    with pytest.warns(TinyctWarning, match="truncated"):
        for cell in settings, "MODEL, STEPS = 'model', 2", *cells:
            exec(cell, names)
    assert "nDCG@10" in capsys.readouterr().out
    assert_same_weights(Encoder.load("tuned-encoder"), names["run"].model)
