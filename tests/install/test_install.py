"""Install as a user would, in new environments outside the checkout. Needs a package index, and git."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from helpers import TEXTS, tiny_encoder
from tinyct import Encoder

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "TINYCT_KERNELS")}


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(place, *what):
    """The folder of a new environment's programs."""
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=place)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        place / "env/bin/python",
        "install",
        "--no-compile",
        *what,
        cwd=place,
    )
    return place / "env/bin"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, as a repository of its own."""
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(
        ROOT,
        copy,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"),
    )
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m copy"):
        run("git", *command.split(), cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    place = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=place)
    return next(place.glob("*.whl"))


def test_the_wheel_holds_every_source_file(source, wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    for base, package in ((source, "tinyct"), (source / "kernels", "tinyct_kernels")):
        files = (path for path in (base / package).rglob("*.*") if "__pycache__" not in path.parts)
        assert {path.relative_to(base).as_posix() for path in files} <= names


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_with_numpy_and_tqdm_alone_it_fine_tunes_and_encodes(origin, source, wheel, tmp_path):
    programs = install(tmp_path, wheel if origin == "wheel" else f"git+{source.as_uri()}")
    assert {path.name.split("-")[0] for path in tmp_path.rglob("*.dist-info")} == {"numpy", "tinyct", "tqdm"}
    tiny_encoder().save(tmp_path / "start")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    run(
        programs / "tinyct",
        *["train", "simcse", "texts.txt", "--model", "start", "--lr", "0.01", "--out", "new"],
        cwd=tmp_path,
    )
    run(programs / "tinyct", "encode", "new", "texts.txt", "--out", "v.npy", cwd=tmp_path)
    vectors = np.load(tmp_path / "v.npy")
    np.testing.assert_allclose(vectors, Encoder.load(tmp_path / "new").encode(TEXTS), atol=1e-4)
    assert np.abs(vectors - tiny_encoder().encode(TEXTS)).max() > 0.01


@pytest.mark.parametrize("origin", ["wheel", "editable"])
def test_with_fast_the_kernels_are_active_even_with_nowhere_to_cache(origin, source, wheel, tmp_path):
    home = tmp_path if origin == "wheel" else shutil.copytree(source, tmp_path / "copy")
    programs = install(tmp_path, *([f"{wheel}[fast]"] if origin == "wheel" else ["-e", f"{home}[fast]"]))
    # Files stand where the cache folders would go. Unlike permissions, that stops root too.
    for package in home.rglob("tinyct_kernels/cpu"):
        (package / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert (
        json.loads(run(programs / "tinyct", "info", "--json", cwd=tmp_path, **places))["kernels"] == "active"
    )
    assert not list(tmp_path.rglob("*.nbi"))
