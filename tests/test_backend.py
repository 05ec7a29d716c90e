"""The library is whole, and silent, without its kernels."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tinyct

WITHOUT = """
import sys, warnings
sys.modules.update(dict.fromkeys(sys.argv[2:]))  # as if these were not installed
warnings.simplefilter("error")
import tinyct, tinyct.cli
texts = ["a dog barks", "the cat sleeps", "it rains", "bread is cheap"]
model = tinyct.train("simcse", texts, steps=1, out=sys.argv[1]).model
print(model.encode(texts * 20, batch_size=2).shape, model.encode("a dog").shape)
tinyct.cli.main(["info"])
"""


def info_after_training(folder, *absent, **variables):
    environment = os.environ | {"TINYCT_KERNELS": ""} | variables
    command = [sys.executable, "-c", WITHOUT, folder, *absent]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "(80, 128) (128,)" in done.stdout
    return done.stdout


def test_a_copy_of_the_library_alone_trains_saves_and_encodes(tmp_path):
    assert "kernels is not installed" in info_after_training(tmp_path, "tinyct_kernels")


def test_a_plain_install_is_silent_and_info_says_what_fast_brings(tmp_path):
    info = info_after_training(tmp_path, "numba", "llvmlite", "threadpoolctl")
    assert "off (Numba is not installed" in info and "brings compiled kernels" in info


def test_with_numbas_jit_disabled_the_reference_ops_run(tmp_path):
    pytest.importorskip("numba")
    assert "kernels: off (NUMBA_DISABLE_JIT is set)" in info_after_training(tmp_path, NUMBA_DISABLE_JIT="1")


def test_no_bare_number_is_appended_to_an_array():
    """NumPy 2.6 warns that the array's type will no longer be widened to the number's."""
    calls = [
        (path, node)
        for path in Path(tinyct.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("np.append", "xp.append")
    ]
    assert calls
    for path, call in calls:
        assert not ast.unparse(call.args[1]).lstrip("-")[0].isdigit(), f"{path}:{call.lineno}"
