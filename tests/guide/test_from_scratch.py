"""examples/from_scratch.py computes what tinyct does, and learns with NumPy alone."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinyct
from tinyct.models.pooling import Pooling
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.transformer import Transformer

FILE = Path(__file__).parents[2] / "examples" / "from_scratch.py"
QUERIES, DOCUMENTS = [[3, 1], [4, 1, 5, 9, 2], [5]], [[2, 7, 1], [8, 2], [8, 1, 8, 2, 8, 4]]


@pytest.mark.parametrize("causal", [False, True])
def test_its_loss_gradients_and_steps_are_tinycts(causal):
    ours = SimpleNamespace(**runpy.run_path(str(FILE)))
    w = ours.new_weights(10, np.random.default_rng(0))
    shape = {"width": 64, "layers": 2, "heads": 2, "intermediate_size": 256, "positions": 24}
    model = Transformer(Config(10, type_vocab_size=0, activation="relu", eps=1e-5, causal=causal, **shape))
    for (
        weight
    ) in model.parameters():  # the biases stay at 0 and the norms' scales at 1, where they do nothing
        weight.data = weight.data.astype(np.float64)
    theirs = {"tokens": model.tokens.weight, "positions": model.positions.weight}
    for n, block in enumerate(model.blocks):
        layers = vars(block.attention) | vars(block.mlp)
        theirs |= {
            f"{name}{n}": layers[name].weight for name in ["query", "key", "value", "output", "up", "down"]
        }

    def as_theirs(name, x):
        return x if name in ("tokens", "positions") else x.T

    def our_vectors(sentences):
        ids, positions, offsets = ours.pack(sentences)
        return ours.normalize(ours.mean_pool(ours.transformer(w, ids, positions, offsets, causal), offsets))

    def their_vectors(sentences):
        batch = Batch.pack(sentences)
        return Pooling(("mean",))([model(batch)], batch.offsets)

    for name in w:
        w[name].data *= 10
        theirs[name].data = as_theirs(name, w[name].data).copy()
    our_optimizer = ours.AdamW(w.values())
    their_optimizer = tinyct.optim.AdamW(theirs.values(), lr=0.01, weight_decay=0.01)
    for _ in range(3):
        our_loss = ours.info_nce(our_vectors(QUERIES), our_vectors(DOCUMENTS))
        their_loss = tinyct.losses.info_nce(their_vectors(QUERIES), their_vectors(DOCUMENTS), 0.1)
        our_loss.backward()
        their_loss.backward()
        assert our_loss.data == pytest.approx(their_loss.item(), rel=1e-7)
        for name in w:
            np.testing.assert_allclose(as_theirs(name, w[name].grad), theirs[name].grad, atol=1e-8)
        our_optimizer.step(lr=0.01)
        their_optimizer.step()
        their_optimizer.zero_grad()


def test_it_learns_where_only_numpy_is_installed(tmp_path):
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / part.name).symlink_to(part)
    code = f"import runpy; runpy.run_path({str(FILE)!r})['main'](steps=120)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(  # -S leaves out site-packages
        [sys.executable, "-S", "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    before, after = map(int, re.findall(r"held-out pairs: (\d+)%", done.stdout))
    assert after > before + 25
