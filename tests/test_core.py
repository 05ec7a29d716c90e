"""The files that encode a text are few, and work when they are copied out of the package."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import TEXTS, tiny_encoder

ROOT = Path(__file__).parents[1]
MOST_LINES = 9000
ENCODE = """
import json, sys
import tinyct
vectors = tinyct.Encoder.load(sys.argv[1]).encode(sys.argv[2:])
files = [module.__file__ for name, module in sys.modules.items() if name.split(".")[0] == "tinyct"]
print(json.dumps([vectors.tolist(), files, sorted(sys.modules)]))
"""


def encode(folder, model, *flags):
    command = [sys.executable, *flags, "-c", ENCODE, str(model), *TEXTS]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny_encoder().save(folder)
    return folder


def test_encoding_imports_only_the_core(model):
    _, files, modules = encode(ROOT, model)
    assert sum(len(Path(file).read_bytes().splitlines()) for file in files) <= MOST_LINES
    rooms = "tqdm", "tinyct.objectives", "tinyct.training", "tinyct.cli", "tinyct.tasks", "tinyct.data"
    assert not [name for name in modules if name.startswith((*rooms, "tinyct.io.tables", "tinyct.io.reader"))]


def test_the_command_that_encodes_imports_no_training(model, tmp_path):
    (tmp_path / "texts.txt").write_text(TEXTS[0])
    code = "import sys; from tinyct.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "encode", model, "texts.txt", "--out", "v.npy"]
    modules = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
    assert "tinyct.cli" in modules and not {"tinyct.objectives", "tinyct.training"} & set(modules)


def test_the_manuals_script_copies_a_core_that_encodes_with_numpy_alone(model, tmp_path):
    page = (ROOT / "docs/embedding.md").read_text(encoding="utf-8")
    script = next(code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "shutil" in code)
    script = script.replace('"sentence-transformers/all-MiniLM-L6-v2"', repr(str(model)))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

    # -S leaves out site-packages, and with it the installed tinyct. NumPy is linked in by itself.
    app = tmp_path / "app"
    for name in "numpy", "numpy.libs":
        if (installed := Path(np.__file__).parents[1] / name).exists():
            (app / name).symlink_to(installed)
    vectors, files, _ = encode(app, shutil.copytree(model, tmp_path / "model"), "-S", "-E")
    assert sorted(Path(file).resolve() for file in files) == sorted((app / "tinyct").resolve().rglob("*.py"))
    np.testing.assert_allclose(vectors, tiny_encoder().encode(TEXTS), atol=1e-5)
