"""The kernels' cache on disk, in a copy of their package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tinyct_kernels

pytest.importorskip("numba")

KERNEL = """
import numpy as np
from tinyct_kernels.cpu.jit import OutVector, exp, kernel

@kernel
def fill(y: OutVector) -> None:
    y[0] = exp(y[0])

y = np.zeros(1, np.float32)
fill(y)
print(y[0], "cached" if fill.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    source = Path(tinyct_kernels.__file__).parent
    shutil.copytree(source, tmp_path / "tinyct_kernels", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "mine.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", "import mine"]
    return lambda: subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()


def test_an_edit_to_a_helper_in_another_file_is_noticed(tmp_path, run):
    assert [run(), run()] == ["1.0 compiled", "1.0 cached"]
    helpers = tmp_path / "tinyct_kernels/cpu/jit.py"
    helpers.write_text(
        helpers.read_text().replace("series * _two_to_the(n)", "series * _two_to_the(n) * F(2)")
    )
    assert run() == "2.0 compiled"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_is_replaced(tmp_path, run, suffix):
    run()
    (file,) = tmp_path.glob(f"cache/*/*.{suffix}")
    os.truncate(file, file.stat().st_size // 2)
    assert [run(), run()] == ["1.0 compiled", "1.0 cached"]
