"""Training under a real mpiexec."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import TEXTS, assert_same_weights, tiny_encoder
from tinyct import Encoder
from tinyct.training import checkpoint

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")

# Plain gradient descent, since Adam would hide a gradient that is wrong by a factor.
DESCENT = """
import sys, warnings, numpy as np, tinyct
from helpers import data_for, tiny_encoder
from tinyct.backend import launch
warnings.simplefilter("ignore")

def descend(optimizer):
    for p in optimizer.params:
        p.data = p.data if p.grad is None else p.data - 0.01 * p.grad
    return 1.0

tinyct.optim.AdamW.step, found = descend, {}
for name in "simcse", "sbert-classify", "clustering", "bert", "electra", "ernie-entities", "tag":
    # Of twelve texts, the second batch has one: a rank gets nothing.
    run = {"steps": 3, "batch_size": 11, "chunk_size": 4, "dropout": 0.3, "max_length": 16}
    history = tinyct.train(name, data_for(name), model=tiny_encoder(dtype=np.float64), **run)
    weights = (p.data.ravel() for p in history.model.parameters())
    found[name] = np.concatenate([[record["loss"] for record in history], *weights])
np.savez(f"{launch().rank}-of-{launch().size}", **found)
"""

FAILING = """
import os, signal, sys, tinyct
from helpers import TEXTS
from tinyct.backend import launch
from tinyct.objectives import SimCSE

class Failing(SimCSE):
    splits = sys.argv[1] != "whole"

    def after_step(self, step):
        if step == 3 and launch().rank == 1 and sys.argv[1] == "raise":
            raise RuntimeError("this rank has failed")
        if step == 3 and launch().rank == 1 and sys.argv[1].startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, sys.argv[1]))

tinyct.train(Failing, TEXTS, steps=6, batch_size=5, save_every=2, out=sys.argv[2], resume=True)
"""


IMAGES = """
import numpy as np, tinyct
from helpers import PIXELS
from tinyct.backend import launch

models = [tinyct.train(name, PIXELS, steps=2, batch_size=11, width=4).model for name in ("moco", "amdim")]
weights = np.concatenate([p.data.ravel() for model in models for p in model.parameters()])
np.savez(f"rank-{launch().rank}", weights=weights, mean=models[0].network.stem.norm.mean.data)
"""


def python(folder, *arguments, ranks=2):
    command = [MPIEXEC, "-n", str(ranks)] * (ranks > 1) + [sys.executable, *map(str, arguments)]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "TINYCT_KERNELS": "off",
    }
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=200,
    )


def test_two_ranks_give_the_updates_of_one_process_with_dropout(tmp_path):
    for ranks in 1, 2:
        done = python(tmp_path, "-c", DESCENT, ranks=ranks)
        assert done.returncode == 0, done.stderr
    alone, first, second = (np.load(tmp_path / f"{name}.npz") for name in ("0-of-1", "0-of-2", "1-of-2"))
    for name in alone:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
        np.testing.assert_allclose(first[name], alone[name], rtol=1e-6, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("objective", ["simcse", "bert"])
def test_one_rank_writes_and_speaks_for_all(tmp_path, objective):
    tiny_encoder().save(tmp_path / "model")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    command = (
        "-m",
        "tinyct",
        "train",
        objective,
        "texts.txt",
        "--model",
        "model",
        "--steps",
        3,
        "--json",
        "--out",
    )
    done, alone = python(tmp_path, *command, "two"), python(tmp_path, *command, "one", ranks=1)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["loss"] == pytest.approx(json.loads(alone.stdout)["loss"], rel=1e-3)
    assert (tmp_path / "two" / "metrics.jsonl").read_text().count("\n") == 3
    refused = python(tmp_path, *command, "two")
    assert refused.returncode == 2 and refused.stderr.count("is not empty") == 1


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    assert python(folder, "-c", FAILING, "never", "out").returncode == 0
    return Encoder.load(folder / "out")


@pytest.mark.parametrize(("how", "kept"), [("raise", 2), ("SIGKILL", 2), ("SIGTERM", 3)])
def test_a_failed_rank_ends_the_job_and_it_resumes(tmp_path, unbroken, how, kept):
    done = python(tmp_path, "-c", FAILING, how, "out")
    assert done.returncode != 0 and (how != "raise" or "this rank has failed" in done.stderr)
    assert (
        json.loads(checkpoint.read_safetensors(tmp_path / "out" / checkpoint.FILE)[1]["tinyct"])["step"]
        == kept
    )
    assert python(tmp_path, "-c", FAILING, "never", "out").returncode == 0
    assert_same_weights(Encoder.load(tmp_path / "out"), unbroken)


PLACE = """
import os, pathlib
from tinyct.backend import launch
from tinyct.training.distributed import process_group

for name in "MPI_LOCALRANKID", "MPI_LOCALNRANKS":  # not every launcher sets these
    os.environ.pop(name, None)
with process_group() as ranks:
    pathlib.Path(str(ranks.rank)).write_text(str(tuple(launch())))
"""


def test_mpi_itself_gives_the_local_rank_and_size(tmp_path):
    done = python(tmp_path, "-c", PLACE)
    assert done.returncode == 0, done.stderr
    assert [(tmp_path / rank).read_text() for rank in "01"] == ["(0, 2, 0, 2)", "(1, 2, 1, 2)"]


def test_an_objective_that_cannot_be_split_is_refused_by_name(tmp_path):
    done = python(tmp_path, "-c", FAILING, "whole", "out")
    assert done.returncode != 0 and "Failing cannot split" in done.stderr and not (tmp_path / "out").exists()


def test_ranks_share_their_weights_and_keep_their_own_batch_statistics(tmp_path):
    done = python(tmp_path, "-c", IMAGES)
    assert done.returncode == 0, done.stderr
    first, second = (np.load(tmp_path / f"rank-{n}.npz") for n in (0, 1))
    assert np.array_equal(first["weights"], second["weights"]) and (first["mean"] != second["mean"]).all()
