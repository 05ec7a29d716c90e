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

    def run(prelude="", **variables):
        command = [sys.executable, "-c", f"{prelude}\nimport mine"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment | variables, text=True).strip()

    return run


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


def test_a_save_that_fails_after_an_upgrade_leaves_no_entry_for_the_old_code(tmp_path, run):
    run()
    (tmp_path / "mine.py").write_text(KERNEL.replace("= exp(y[0])", "= exp(y[0]) + 2"))
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"  # the index fits
    assert [run(full_disk), run(), run()] == ["3.0 compiled", "3.0 compiled", "3.0 cached"]


def test_two_kinds_of_processor_share_no_file(tmp_path, run):
    run(), run(NUMBA_CPU_NAME="generic")
    assert len([*tmp_path.glob("cache/*/*.nbi")]) == len([*tmp_path.glob("cache/*/*.1.nbc")]) == 2


def test_a_read_only_cache_is_used(run):
    # File modes do not bind root, so the call with which Numba tries a folder fails instead.
    read_only = "import tempfile; tempfile.TemporaryFile = lambda **_: open('/', 'w')"
    assert [run(read_only), run(), run(read_only)] == ["1.0 compiled", "1.0 compiled", "1.0 cached"]
